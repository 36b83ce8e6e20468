package dcgmreceiver

import (
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// DropInConfig is the part of Config that is about standing in for dcgm-exporter.
type DropInConfig struct {
	// Naming lists otel, dcgm_exporter, or both.
	Naming []string `mapstructure:"naming"`
}

func defaultDropInConfig() DropInConfig { return DropInConfig{Naming: []string{"otel"}} }

func (DropInConfig) validate() error { return nil }

// otel reports whether the hw.* and gpu.* metrics are wanted.
func (DropInConfig) otel() bool { return true }

// dropIn writes dcgm-exporter's series.
type dropIn struct{}

// newDropIn is called from Start, once r.status and r.boot are set.
func newDropIn(*dcgmReceiver) (*dropIn, error) { return &dropIn{}, nil }

// request is called before each collection.
func (*dropIn) request() gpu.Request { return gpu.Request{} }

// fault is called from any goroutine, with the monitor's lock held, for count occurrences of a fault.
func (*dropIn) fault(gpu.Fault, int) {}

// write adds a collection's series to metrics. The snapshot is empty while the source is down.
func (*dropIn) write(time.Time, gpu.Snapshot, pmetric.Metrics) {}
