package doctor

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/pdatatest"
)

// statusLine matches what lifecycle.Status logs about a part of a component.
var statusLine = regexp.MustCompile(`(?s)^([^.:]+?) (?:is down: (.+)|works again)$`)

// witness keeps what one component says, in its data and in its log.
type witness struct {
	settings component.TelemetrySettings
	log      *observer.ObservedLogs

	mu      sync.Mutex
	points  pdatatest.Items
	at      time.Time
	changes map[string]string
}

// testimony is a witness's at one time.
type testimony struct {
	// points are those of the latest collection, which came at collected.
	points    pdatatest.Items
	collected time.Time
	// changes has the body of the latest change of verdict, by gpu_uuid or hw.id.
	changes map[string]string
	// down has the cause and the cure for each part that does not work.
	down     map[string]string
	warnings []string
}

func newWitness() *witness {
	core, log := observer.New(zap.InfoLevel)
	settings := componenttest.NewNopTelemetrySettings()
	settings.Logger = zap.New(core)
	return &witness{settings: settings, log: log, changes: map[string]string{}}
}

func (w *witness) takeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.points, w.at = pdatatest.Points(metrics).Live(), time.Now()
	return nil
}

func (w *witness) takeLogs(_ context.Context, logs plog.Logs) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range pdatatest.Events(logs) {
		switch e.Name {
		case "gpu.status.change":
			w.changes[e.Attrs[gpu.KeyUUID]] = e.Body
		case "rdma.status.change":
			w.changes[e.Attrs[gpu.KeyHardwareID]] = e.Body
		}
	}
	return nil
}

// cannotStart records the error of a component's Start as that of a part.
func (w *witness) cannotStart(err error) {
	if err != nil {
		w.settings.Logger.Warn("The component is down: " + err.Error())
	}
}

func (w *witness) testify() testimony {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := testimony{points: w.points, collected: w.at, changes: maps.Clone(w.changes), down: map[string]string{}}
	for _, entry := range w.log.All() {
		switch m := statusLine.FindStringSubmatch(entry.Message); {
		case m != nil && m[2] == "":
			delete(t.down, m[1])
		case m != nil:
			t.down[m[1]] = m[2]
		case entry.Level >= zap.WarnLevel:
			t.warnings = append(t.warnings, entry.Message)
		}
	}
	return t
}

// problems gives the failures and the warnings as checks of one name, but for parts that have checks of their own.
func (t testimony) problems(name string, except ...string) (checks []Check) {
	for _, part := range slices.Sorted(maps.Keys(t.down)) {
		if !slices.Contains(except, part) {
			checks = append(checks, Check{name, Fail, part + " is down: " + t.down[part]})
		}
	}
	for _, warning := range t.warnings {
		checks = append(checks, Check{name, Warn, warning})
	}
	return checks
}

// source is the one that the receiver reads GPUs through, dcgm or nvml. It is empty until that has been tried.
func (t testimony) source() (name string, up bool) {
	for _, p := range t.points.Where(gpu.MetricSourceUp) {
		if source := p.Attrs["gpu.source"]; source != "kernel_log" && !up {
			name, up = source, p.Value == 1
		}
	}
	return name, up
}

// sourceFailure is why that source is down.
func (t testimony) sourceFailure() string {
	name, _ := t.source()
	return t.down[strings.ToUpper(name)]
}
