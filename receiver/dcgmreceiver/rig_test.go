package dcgmreceiver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/kernellog"
	"github.com/otelcolgpu/otelcol-gpu/internal/pdatatest"
	"github.com/otelcolgpu/otelcol-gpu/internal/sim"
	"github.com/otelcolgpu/otelcol-gpu/receiver/dcgmreceiver/internal/metadata"
)

// rig runs the whole receiver on a simulated machine, in simulated time. It
// replaces only the two ends that touch the system: libdcgm, and the log's file.
type rig struct {
	t        *testing.T
	config   *Config
	settings receiver.Settings
	host     component.Host
	log      *observer.ObservedLogs
	receiver *dcgmReceiver
	began    time.Time
	events   consumertest.LogsSink

	mu      sync.Mutex
	machine *sim.Machine
	fields  []gpu.Field
	// last is the latest collection, and all every one, unless forgetful is set.
	last      pmetric.Metrics
	all       []pmetric.Metrics
	forgetful bool
	refusal   error
	xids      []gpu.Fault
	kernel    []kernellog.Entry
	printed   chan struct{}
	blank     bool
	// alter changes a snapshot in ways that a scenario cannot.
	alter func(*gpu.Snapshot)
}

func simulate(t *testing.T, scenario string, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		parsed, err := sim.ParseScenario(strings.NewReader(scenario))
		require.NoError(t, err)
		core, log := observer.New(zap.InfoLevel)
		r := &rig{
			t: t, config: createDefaultConfig().(*Config), settings: receivertest.NewNopSettings(metadata.Type),
			host: componenttest.NewNopHost(), log: log, began: time.Now(), printed: make(chan struct{}, 1),
		}
		r.settings.Logger, r.config.RootPath, r.config.Endpoint = zap.New(core), t.TempDir(), "localhost:5555"
		r.boot("first")
		r.machine = sim.NewMachine(parsed, r.began, r)

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() {
			for ctx.Err() == nil {
				r.locked(func() { r.machine.Advance(time.Now()) })
				select {
				case <-ctx.Done():
				case <-time.After(time.Second):
				}
			}
		}()
		defer r.stop()
		test(r)
	})
}

func (r *rig) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) write(path, text string) {
	path = filepath.Join(r.config.RootPath, path)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o600))
}

// boot begins a boot now, with an empty kernel log and an empty cache.
func (r *rig) boot(id string) {
	r.write("proc/sys/kernel/random/boot_id", id+"\n")
	r.write("proc/stat", fmt.Sprintf("btime %d\n", time.Now().Unix()-1))
	r.locked(func() { r.kernel, r.xids, r.blank = nil, nil, false })
}

func (r *rig) start() {
	var err error
	r.receiver, err = newReceiver(r.settings, r.config)
	require.NoError(r.t, err)
	r.receiver.openSource = func(request gpu.Request) (source, error) {
		r.Want(request)
		return r, nil
	}
	r.receiver.openKernelLog = r.openKernelLog
	r.receiver.nextMetrics, _ = consumer.NewMetrics(func(_ context.Context, metrics pmetric.Metrics) error {
		r.locked(func() {
			if r.last = metrics; !r.forgetful {
				r.all = append(r.all, metrics)
			}
		})
		return nil
	})
	r.receiver.nextLogs, _ = consumer.NewLogs(func(ctx context.Context, logs plog.Logs) (err error) {
		if r.locked(func() { err = r.refusal }); err != nil {
			return err
		}
		return r.events.ConsumeLogs(ctx, logs)
	})
	require.NoError(r.t, r.receiver.Start(r.t.Context(), r.host))
	synctest.Wait()
}

func (r *rig) stop() {
	if r.receiver != nil {
		require.NoError(r.t, r.receiver.Shutdown(context.Background()))
		r.receiver = nil
	}
}

// until runs to just after a time of the scenario.
func (r *rig) until(at time.Duration) {
	time.Sleep(time.Until(r.began.Add(at + time.Millisecond)))
	synctest.Wait()
}

func (r *rig) latest() (points pdatatest.Items) {
	r.locked(func() { points = pdatatest.Points(r.last) })
	return points
}

func (r *rig) points() (points pdatatest.Items) {
	r.locked(func() { points = pdatatest.Points(r.all...) })
	return points
}

func (r *rig) sent(name string, attributes ...string) pdatatest.Items {
	return pdatatest.Events(r.events.AllLogs()...).Where(name, attributes...)
}

// changes lists the verdicts as "GPU state reason action".
func (r *rig) changes() (changes []string) {
	for _, e := range r.sent("gpu.status.change") {
		changes = append(changes, strings.Join([]string{e.Attrs["gpu.index"], e.Attrs["hw.state"], e.Attrs["gpu.status.reason"], e.Attrs["gpu.action"]}, " "))
	}
	return changes
}

func (r *rig) device(index int) gpu.Device {
	address, _ := gpu.ParsePCIAddress(r.machine.Read(index, 57).Text)
	return gpu.Device{UUID: sim.UUID(index), Index: index, Minor: int(r.machine.Read(index, 55).Number), PCI: address, Model: r.machine.Read(index, 50).Text}
}

// The machine's observer.

func (*rig) JobsChanged(int, []string) {}

func (r *rig) Logged(at time.Time, text string) {
	for message, err := range kernellog.Scan(strings.NewReader(text), at) {
		require.NoError(r.t, err)
		id := fmt.Sprint(r.began.UnixNano(), at.UnixNano(), len(r.kernel))
		entry := kernellog.Entry{ID: id, Time: at, DriverLoaded: message.DriverLoaded}
		if f := message.Fault; !message.DriverLoaded {
			f.ID, f.Time, f.Source, f.Verified = id, at, gpu.SourceKernelLog, !message.Embedded
			entry.Faults = []gpu.Fault{f}
		}
		r.print(entry)
	}
}

func (r *rig) print(entry kernellog.Entry) {
	r.kernel = append(r.kernel, entry)
	select {
	case r.printed <- struct{}{}:
	default:
	}
}

// Signalled caches XIDs as DCGM does, one a second.
func (r *rig) Signalled(at time.Time, index, _, code int) {
	if n := len(r.xids); n > 0 && at.Before(r.xids[n-1].Time.Add(time.Second)) {
		at = r.xids[n-1].Time.Add(time.Second)
	}
	if r.blank = r.blank || code == 119; len(r.xids) < 1024 && code != 154 {
		r.xids = append(r.xids, gpu.Fault{
			ID: fmt.Sprint("dcgm", at.UnixNano()), Kind: gpu.KindXID, Code: code, Time: at, Source: gpu.SourceDCGM, Device: r.device(index), Verified: true,
		})
	}
}

// The source.

func (r *rig) outage() error {
	switch {
	case r.machine.Suffers(sim.EngineDown):
		return errors.New("the engine is down")
	case r.machine.Suffers(sim.EngineFrozen):
		return gpu.ErrHung
	}
	return nil
}

func (r *rig) Read(context.Context) (snapshot gpu.Snapshot, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.machine.Advance(now)
	if err := r.outage(); err != nil {
		return snapshot, err
	}
	for i := range r.machine.Hardware().GPUs {
		reading := gpu.Reading{Device: r.device(i), Samples: map[gpu.Field]gpu.Sample{}}
		switch {
		case r.machine.Suffers(sim.DriverHung):
			reading.Condition = gpu.Stalled
		case r.blank || r.machine.Lost(i):
			reading.Condition = gpu.Blank
		default:
			for _, field := range r.fields {
				if v := r.machine.Read(i, int(field)); v.Missing == 0 {
					reading.Samples[field] = gpu.Sample{Value: v.Number, Time: now}
				}
			}
			if up, down := r.machine.Links(i); up+down > 0 {
				reading.Links = &gpu.Links{Up: up, Down: down, Time: now}
			}
		}
		snapshot.GPUs = append(snapshot.GPUs, reading)
	}
	if r.alter != nil {
		r.alter(&snapshot)
	}
	return snapshot, nil
}

func (r *rig) XIDs(_ context.Context, since time.Time) (batch gpu.XIDBatch, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.xids {
		if !f.Time.Before(since) && !f.Time.After(time.Now()) {
			batch.Faults = append(batch.Faults, f)
		}
	}
	return batch, r.outage()
}

func (r *rig) Want(request gpu.Request) {
	r.locked(func() { r.fields = slices.Concat(request.Fields, request.SlowFields) })
}

func (*rig) Release(context.Context) error { return nil }

func (*rig) Close() {}

// The kernel log.

type rigLog struct {
	*rig
	bootID       string
	next, opened int
	closed       chan struct{}
	close        func()
}

func (r *rig) openKernelLog(path string, options kernellog.Options) (kernelLog, error) {
	if path == "denied" {
		return nil, errors.New("it needs CAP_SYSLOG")
	}
	l := &rigLog{rig: r, bootID: options.BootID, closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	if options.Resume.BootID == options.BootID {
		l.next = int(options.Resume.Sequence)
	}
	r.locked(func() { l.opened = len(r.kernel) })
	return l, nil
}

func (l *rigLog) Next() (entry kernellog.Entry, err error) {
	for found := false; ; {
		l.locked(func() {
			if found = l.next < len(l.kernel); found {
				entry = l.kernel[l.next]
			}
		})
		if found {
			entry.Backlog = l.next < l.opened
			l.next++
			entry.Cursor = l.Position()
			return entry, nil
		}
		select {
		case <-l.printed:
		case <-l.closed:
			return entry, fs.ErrClosed
		}
	}
}

func (l *rigLog) Position() kernellog.Cursor {
	return kernellog.Cursor{BootID: l.bootID, Sequence: uint64(l.next)}
}

func (l *rigLog) Close() error {
	l.close()
	return nil
}
