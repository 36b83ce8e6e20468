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
	// refused has what another pipeline of the same receiver would have taken meanwhile.
	events, refused consumertest.LogsSink

	mu      sync.Mutex
	machine *sim.Machine
	request gpu.Request
	// held is set from a reading until a release.
	held bool
	// absent has the error of each source whose library is missing.
	absent map[gpu.Source]error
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
		r.config.ReleaseFile = filepath.Join(r.config.RootPath, "release")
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
	r.receiver.openSource = func(name gpu.Source, request gpu.Request) (source, error) {
		r.Want(request)
		return rigSource{r, name}, nil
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
			_ = r.refused.ConsumeLogs(ctx, logs)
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

// asked is what the receiver last wanted of the source.
func (r *rig) asked() (request gpu.Request) {
	r.locked(func() { request = r.request })
	return request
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
	r.held = true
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
			r.fill(&reading)
		}
		snapshot.GPUs = append(snapshot.GPUs, reading)
	}
	snapshot.Parts = r.parts()
	if r.alter != nil {
		r.alter(&snapshot)
	}
	return snapshot, nil
}

// sample reads the fields that were asked for.
func sample(fields []gpu.Field, read func(field int) sim.Value) gpu.Samples {
	samples := gpu.Samples{}
	for _, f := range fields {
		if v := read(int(f)); v.Missing == 0 {
			samples[f] = gpu.Sample{Value: v.Number, Text: v.Text, Time: time.Now()}
		}
	}
	return samples
}

func (r *rig) fill(reading *gpu.Reading) {
	i, fields := reading.Device.Index, slices.Concat(r.request.Fields, r.request.SlowFields)
	if slices.Contains(r.request.Unprofiled, reading.Device.UUID) {
		fields = slices.DeleteFunc(fields, gpu.Field.IsProfiling)
	}
	reading.Samples = sample(fields, func(f int) sim.Value { return r.machine.Read(i, f) })
	if up, down := r.machine.Links(i); up+down > 0 {
		reading.Links = &gpu.Links{Up: up, Down: down, Time: time.Now()}
		for id := range up + down {
			samples := sample(r.request.LinkFields, func(f int) sim.Value { return r.machine.ReadLink(i, id, f) })
			reading.Links.Each = append(reading.Links.Each, gpu.Link{ID: id, Up: id < up, Samples: samples})
		}
	}
	if !r.machine.Split(i) {
		return
	}
	own := slices.DeleteFunc(fields, func(f gpu.Field) bool { return !f.IsPerInstance() })
	reading.InstanceSamples = map[int]gpu.Samples{}
	for _, instance := range sim.Instances {
		instance.UUID, instance.MaxSlices = r.machine.ReadInstance(i, instance.ID, 54).Text, 7
		reading.Instances = append(reading.Instances, instance)
		reading.InstanceSamples[instance.ID] = sample(own, func(f int) sim.Value { return r.machine.ReadInstance(i, instance.ID, f) })
	}
}

func (r *rig) parts() (parts []gpu.Part) {
	fields := slices.Concat(r.request.Fields, r.request.SlowFields)
	for id := range r.machine.Hardware().Switches {
		part := gpu.Part{Kind: gpu.Switch, ID: id, Samples: sample(fields, func(f int) sim.Value { return r.machine.ReadSwitch(id, f) })}
		for link := range sim.SwitchLinks {
			part.Links = append(part.Links, gpu.Link{ID: link, Up: true, Samples: sample(fields, func(f int) sim.Value { return r.machine.ReadSwitchLink(link, f) })})
		}
		parts = append(parts, part)
	}
	for id := range r.machine.Hardware().CPUs {
		samples := sample(fields, func(f int) sim.Value { return r.machine.ReadCPU(id, f) })
		parts = append(parts, gpu.Part{Kind: gpu.CPU, ID: id, Samples: samples}, gpu.Part{Kind: gpu.Core, ID: 72 * id, CPU: id, Samples: gpu.Samples{1100: samples[1100]}})
	}
	return parts
}

func (r *rig) XIDs(_ context.Context, since time.Time) (batch gpu.XIDBatch, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = true
	for _, f := range r.xids {
		if !f.Time.Before(since) && !f.Time.After(time.Now()) {
			batch.Faults = append(batch.Faults, f)
		}
	}
	return batch, r.outage()
}

func (r *rig) Want(request gpu.Request) {
	r.locked(func() { r.request = request })
}

// rigSource is the rig as DCGM or as NVML.
type rigSource struct {
	*rig
	name gpu.Source
}

func (s rigSource) Read(ctx context.Context) (_ gpu.Snapshot, err error) {
	if s.locked(func() { err = s.absent[s.name] }); err != nil {
		return gpu.Snapshot{}, err
	}
	return s.rig.Read(ctx)
}

func (s rigSource) XIDs(ctx context.Context, since time.Time) (gpu.XIDBatch, error) {
	batch, err := s.rig.XIDs(ctx, since)
	for i := range batch.Faults {
		batch.Faults[i].Source = s.name
	}
	return batch, err
}

// Release frees nothing in a library that is missing.
func (s rigSource) Release(context.Context) error {
	s.locked(func() { s.held = s.held && s.absent[s.name] != nil })
	return nil
}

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
