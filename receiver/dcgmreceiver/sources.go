package dcgmreceiver

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcolgpu/otelcol-gpu/internal/driver"
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/kernellog"
	"github.com/otelcolgpu/otelcol-gpu/internal/node"
	"github.com/otelcolgpu/otelcol-gpu/receiver/dcgmreceiver/internal/metadata"
	"github.com/otelcolgpu/otelcol-gpu/receiver/dcgmreceiver/internal/monitor"
)

const (
	// inventoryWait is how long old kernel records wait at start-up for their GPUs to be found.
	inventoryWait = 2 * time.Second
	// headStart lets the kernel log be the one to report a fault that both sources have, since it says more.
	headStart = 200 * time.Millisecond
)

func (r *dcgmReceiver) request() gpu.Request {
	fields, slow := r.metrics.table.watched()
	return gpu.Request{Interval: r.config.CollectionInterval, Fields: fields, SlowFields: slow}.With(r.dropIn.request())
}

func (r *dcgmReceiver) collect(ctx context.Context) {
	r.source.Want(r.request())
	snapshot, err := r.source.Read(ctx)
	if ctx.Err() != nil {
		return
	}
	for _, shortfall := range snapshot.Shortfalls {
		r.status.Warn(shortfall)
	}
	r.telemetry.DcgmInvalidSamples.Add(ctx, int64(r.metrics.table.dropInvalid(snapshot.GPUs)))
	// An embedded engine cannot be frozen or cut off by itself, so its hang is the driver's.
	observation := monitor.Observation{Readings: snapshot.GPUs, DriverHung: r.config.Endpoint == "" && errors.Is(err, gpu.ErrHung)}
	if err == nil {
		err = silence(snapshot.GPUs)
	}
	r.status.Set("DCGM", err)
	r.dcgmUp.Store(new(err == nil))

	now := time.Now()
	statuses := r.monitor.Observe(observation, now)
	r.markInventoried()
	if r.nextMetrics == nil {
		return
	}
	metrics := pmetric.NewMetrics()
	if r.config.otel() {
		metrics = r.metrics.write(now, snapshot.GPUs, statuses, map[metadata.AttributeGpuSource]*bool{
			metadata.AttributeGpuSourceDcgm: r.dcgmUp.Load(), metadata.AttributeGpuSourceKernelLog: r.kernelLogUp.Load(),
		})
	}
	r.dropIn.write(now, snapshot, metrics)
	points := metrics.DataPointCount()
	ctx = r.obsreport.StartMetricsOp(ctx)
	err = r.nextMetrics.ConsumeMetrics(ctx, metrics)
	r.obsreport.EndMetricsOp(ctx, metadata.Type.String(), points, err)
	if err != nil {
		r.status.Warn("The pipeline has refused metrics, which are not sent again; otelcol_receiver_refused_metric_points counts them: " + err.Error())
	}
}

// silence explains an engine that answers, and yet has nothing to say of any GPU.
func silence(readings []gpu.Reading) error {
	switch {
	case slices.ContainsFunc(readings, func(r gpu.Reading) bool { return r.Condition == gpu.Answering && len(r.Samples) > 0 }):
		return nil
	case slices.ContainsFunc(readings, func(r gpu.Reading) bool { return r.Condition == gpu.Stalled }):
		return errors.New("its samples have stopped, as they do when the driver hangs; see whether nvidia-smi answers")
	default:
		return errors.New("it serves no values for any GPU, as it does after an XID 119 on one of them. " +
			"Restart nv-hostengine, or this collector if the engine is embedded. DCGM reads that XID again from the kernel's " +
			"buffer when it starts, so reboot the node if a restart does not help")
	}
}

// pollXIDs leaves errors for collect to report.
func (r *dcgmReceiver) pollXIDs(ctx context.Context) {
	var since time.Time
	r.monitor.WithState(func(s *monitor.State) { since = s.DCGM.Since() })
	batch, err := r.source.XIDs(ctx, since)
	if err != nil {
		return
	}
	if len(batch.Faults) > 0 && r.config.KernelLog.Enabled {
		select {
		case <-r.inventoried:
			time.Sleep(headStart)
		case <-ctx.Done():
			return
		}
	}
	r.monitor.DCGMBatch(batch, time.Now())
}

// listDriverGPUs lets kernel messages name their GPUs while DCGM cannot.
func (r *dcgmReceiver) listDriverGPUs(context.Context) {
	if up := r.dcgmUp.Load(); up != nil && *up {
		return
	}
	if devices := driver.GPUs(os.DirFS(r.config.RootPath)); len(devices) > 0 {
		r.monitor.Learn(devices)
		r.markInventoried()
	}
}

// followKernelLog returns only when the log fails or ctx ends.
func (r *dcgmReceiver) followKernelLog(ctx context.Context) {
	options := kernellog.Options{BootID: r.boot.ID, BootTime: node.KernelEpoch()}
	r.monitor.WithState(func(s *monitor.State) { options.Resume = s.KernelLog })
	reader, err := r.openKernelLog(r.config.KernelLog.Path, options)
	if err == nil {
		r.setKernelLog(nil)
		err = r.readKernelLog(ctx, reader)
	}
	if ctx.Err() == nil {
		r.setKernelLog(err)
	}
}

func (r *dcgmReceiver) setKernelLog(err error) {
	r.status.Set("The kernel log", err)
	r.kernelLogUp.Store(new(err == nil))
}

func (r *dcgmReceiver) readKernelLog(ctx context.Context, reader kernelLog) error {
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })()
	patience, cancel := context.WithTimeout(ctx, inventoryWait)
	defer cancel()
	for {
		entry, err := reader.Next()
		if err != nil {
			if ctx.Err() != nil {
				r.monitor.KernelEntry(kernellog.Entry{Cursor: reader.Position()}, time.Now())
			}
			return err
		}
		if entry.Backlog {
			select {
			case <-r.inventoried:
			case <-patience.Done():
			}
		}
		r.monitor.KernelEntry(entry, time.Now())
	}
}
