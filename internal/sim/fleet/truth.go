package fleet

import (
	"slices"
	"time"
)

// Truth is what one fault did to one job. Its times are true ones, whatever the node's clock says.
type Truth struct {
	Kind       Kind   `json:"kind"`
	JobID      string `json:"job_id"`
	JobGPUs    int    `json:"job_gpus"`
	Node       string `json:"node"`
	UUID       string `json:"gpu_uuid,omitempty"`
	RDMADevice string `json:"rdma_device,omitempty"`
	// From and To are the first and last moments at which the job felt it.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Slowdown is how much longer the GPU took over its work than it would have, on average: 0.1 is 10%.
	Slowdown float64 `json:"slowdown,omitempty"`
	// LostGPUHours is what that cost the job. Of several slow GPUs, the slowest is charged.
	LostGPUHours float64 `json:"lost_gpu_hours,omitempty"`

	intervals float64
}

// ledger keeps the truth as the simulation goes.
type ledger struct {
	start time.Time
	all   []*Truth
	byKey map[struck]*Truth
}

type struck struct {
	fault *Fault
	jobID string
}

func (l *ledger) felt(f *Fault, r *run, now time.Duration) *Truth {
	t := l.byKey[struck{f, r.ID}]
	if t == nil {
		t = &Truth{Kind: f.Kind, JobID: r.ID, JobGPUs: len(r.ranks), Node: NodeName(f.Node), From: l.start.Add(now)}
		switch f.Kind {
		case DeadNode:
		case LinkDown:
			t.RDMADevice = RDMADevice(f.GPU)
		default:
			t.UUID = UUID(f.Node, f.GPU)
		}
		l.all, l.byKey[struck{f, r.ID}] = append(l.all, t), t
	}
	t.To = l.start.Add(now)
	return t
}

func (l *ledger) slowed(f *Fault, r *run, now time.Duration, slowdown, lostSeconds float64) {
	t := l.felt(f, r, now)
	t.intervals++
	t.Slowdown += (max(slowdown, 0) - t.Slowdown) / t.intervals
	t.LostGPUHours += max(lostSeconds, 0) / 3600
}

// Truth lists what the faults have done so far, the earliest first.
func (f *Fleet) Truth() []Truth {
	truths := make([]Truth, 0, len(f.truth.all))
	for _, t := range f.truth.all {
		truths = append(truths, *t)
	}
	return slices.Clip(truths)
}
