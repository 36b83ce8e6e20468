//go:build cgo

package dcgm

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	godcgm "github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

const (
	// xidRetention is how long the collector may be away without losing an XID.
	xidRetention = time.Hour
	// lateness is how far the engine's sampling may fall behind before its values count as stale.
	lateness = 2 * time.Second
)

// watch is some fields that the engine samples on some entities.
type watch struct {
	entities []godcgm.GroupEntityPair
	group    godcgm.GroupHandle
	fields   []godcgm.Short
	handle   godcgm.FieldHandle
	period   time.Duration
	maxAge   time.Duration
}

// uniqueName is for groups, whose names are shared by all of an engine's clients.
func uniqueName() string { return "otelcol-gpu-" + rand.Text() }

func isProfiling(f gpu.Field) bool { return f >= 1001 && f < 1100 }

func (e *engine) watchAll() error {
	fast := slices.Concat(e.plan.Fields, gpu.VitalFields)
	slow := slices.DeleteFunc(slices.Concat(e.plan.SlowFields, identityFields), func(f gpu.Field) bool { return slices.Contains(fast, f) })
	profiling := slices.DeleteFunc(slices.Clone(fast), func(f gpu.Field) bool { return !isProfiling(f) })
	fast = slices.DeleteFunc(fast, isProfiling)
	// A little under the interval, so that each collection finds a new sample.
	period := e.plan.Interval * 9 / 10
	slowPeriod := max(period, min(10*e.plan.Interval, 30*time.Second))

	var gpus []godcgm.GroupEntityPair
	for _, id := range e.ids {
		gpus = append(gpus, godcgm.GroupEntityPair{EntityGroupId: godcgm.FE_GPU, EntityId: id})
	}
	all, err := e.group(gpus)
	if err != nil {
		return err
	}
	withInstances := all
	if instances := e.hierarchy.entities(); len(instances) > 0 {
		// DCGM stores an XID only on the instance that it names.
		if withInstances, err = e.group(slices.Concat(gpus, instances)); err != nil {
			return err
		}
		alone, err := e.group(instances)
		if err != nil {
			return err
		}
		e.mig = e.watchWhatWorks(alone.every(slowPeriod), []gpu.Field{fieldModel, fieldUUID})
		slow = append(slow, fieldMaxSlices)
	}
	e.xid = withInstances.every(slowPeriod)
	e.xid.maxAge = xidRetention
	if err := e.xid.start([]godcgm.Short{fieldXID}); err != nil {
		return err
	}
	e.fast, e.slow = e.watchWhatWorks(all.every(period), fast), e.watchWhatWorks(all.every(slowPeriod), slow)
	if err := e.watchProfiling(all.every(period), profiling); err != nil || len(e.shortfalls) == 0 {
		return err
	}
	// Every engine knows the XID field. If it is refused too, the fault is not with the fields, and may pass.
	spare, err := godcgm.FieldGroupCreate(uniqueName(), []godcgm.Short{fieldXID})
	if err != nil {
		return err
	}
	if e.fast == nil || e.slow == nil {
		return fmt.Errorf("no field can be watched: %q", e.shortfalls)
	}
	return godcgm.FieldGroupDestroy(spare)
}

// profilingArrived reports whether a GPU that refused profiling would take it now, as when another profiler has finished.
func (e *engine) profilingArrived() bool {
	if e.unprofiled == nil {
		return false
	}
	accepted, _ := e.unprofiled.accepted(e.unprofiled.fields)
	return len(accepted) > 0
}

// watchProfiling keeps profiling apart, because one GPU that cannot do it fails the whole watch.
func (e *engine) watchProfiling(all *watch, fields []gpu.Field) error {
	if len(fields) == 0 {
		return nil
	}
	whole := all.start(shorts(fields))
	if whole == nil {
		e.profiling = all
		return nil
	}
	var able []godcgm.GroupEntityPair
	var unable []uint
	for _, entity := range all.entities {
		one, err := newWatch([]godcgm.GroupEntityPair{entity})
		if err != nil {
			return err
		}
		if accepted, _ := one.every(all.period).accepted(shorts(fields)[:1]); len(accepted) > 0 {
			able = append(able, entity)
		} else {
			if unable = append(unable, entity.EntityId); e.unprofiled == nil {
				e.unprofiled, e.groups = one.every(all.period), append(e.groups, one.group)
				e.unprofiled.fields = shorts(fields)[:1]
				continue
			}
		}
		_ = godcgm.DestroyGroup(one.group)
	}
	if len(unable) > 0 {
		e.shortfalls = append(e.shortfalls, fmt.Sprintf("GPUs %v give no profiling metrics (%v). Before Hopper these need "+
			"NVIDIA's package datacenter-gpu-manager-4-proprietary, CAP_SYS_ADMIN, and no other profiler running.", unable, whole))
	}
	if len(able) == 0 {
		return nil
	}
	some, err := e.group(able)
	if err == nil {
		e.profiling = e.watchWhatWorks(some.every(all.period), fields)
	}
	return err
}

// watchWhatWorks watches the fields that the engine takes, and notes the rest. It gives nil if there are none.
func (e *engine) watchWhatWorks(w *watch, fields []gpu.Field) *watch {
	wanted := shorts(fields)
	if w.start(wanted) == nil {
		return w
	}
	accepted, err := w.accepted(wanted)
	if len(accepted) > 0 {
		if startErr := w.start(accepted); startErr != nil {
			accepted, err = nil, startErr
		}
	}
	if refused := slices.DeleteFunc(wanted, func(f godcgm.Short) bool { return slices.Contains(accepted, f) }); len(refused) > 0 {
		e.shortfalls = append(e.shortfalls, fmt.Sprintf("DCGM refuses fields %v (%v); a newer DCGM may know them.", refused, err))
	}
	if len(accepted) == 0 {
		return nil
	}
	return w
}

// accepted finds by halving which fields the engine takes, since one unknown field fails a whole group.
func (w *watch) accepted(fields []godcgm.Short) ([]godcgm.Short, error) {
	err := w.start(fields)
	switch {
	case err == nil:
		w.stop()
		return slices.Clone(fields), nil
	case len(fields) == 1:
		return nil, err
	}
	left, _ := w.accepted(fields[:len(fields)/2])
	right, _ := w.accepted(fields[len(fields)/2:])
	return append(left, right...), err
}

func shorts(fields []gpu.Field) []godcgm.Short {
	out := make([]godcgm.Short, len(fields))
	for i, f := range fields {
		out[i] = godcgm.Short(f)
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// group makes a group that lasts until unwatchAll.
func (e *engine) group(entities []godcgm.GroupEntityPair) (watch, error) {
	w, err := newWatch(entities)
	if err == nil {
		e.groups = append(e.groups, w.group)
	}
	return w, err
}

// newWatch makes a group of the entities that the engine will admit to one.
func newWatch(entities []godcgm.GroupEntityPair) (watch, error) {
	group, err := godcgm.CreateGroup(uniqueName())
	if err != nil {
		return watch{}, err
	}
	w := watch{group: group}
	for _, entity := range entities {
		if godcgm.AddEntityToGroup(group, entity.EntityGroupId, entity.EntityId) == nil {
			w.entities = append(w.entities, entity)
		}
	}
	return w, nil
}

func (w watch) every(period time.Duration) *watch {
	w.period, w.maxAge = period, 2*period+lateness
	return &w
}

func (w *watch) start(fields []godcgm.Short) error {
	// An engine takes fields that an older library would then fail to read.
	for _, f := range fields {
		if _, err := godcgm.FieldGetByID(f); err != nil {
			return err
		}
	}
	handle, err := godcgm.FieldGroupCreate(uniqueName(), fields)
	if err != nil {
		return err
	}
	w.fields, w.handle = fields, handle
	if err = godcgm.WatchFieldsWithGroupEx(handle, w.group, w.period.Microseconds(), w.maxAge.Seconds(), 0); err != nil {
		w.stop()
	}
	return err
}

// stop ignores errors: they mean that the watch, or the engine, is gone already.
func (w *watch) stop() {
	if w != nil {
		_ = godcgm.UnwatchFields(w.handle, w.group)
		_ = godcgm.FieldGroupDestroy(w.handle)
	}
}

func (e *engine) unwatchAll() {
	for _, w := range []*watch{e.fast, e.slow, e.profiling, e.xid, e.mig} {
		w.stop()
	}
	for _, group := range e.groups {
		_ = godcgm.DestroyGroup(group)
	}
}
