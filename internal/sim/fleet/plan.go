// Package fleet simulates many GPU nodes and the jobs that span them, and gives
// the metrics and events that their agents would send, with the truth about what was planted.
//
// It models chips, cooling and synchronous training. It knows nothing of the rules
// that anybody applies to its output.
package fleet

import (
	"fmt"
	"strconv"
	"time"
)

// GPUsPerNode is the number of GPUs, and of RDMA ports in use, that each node has.
const GPUsPerNode = 8

// Plan is a fleet and what happens to it. Times count from Start.
type Plan struct {
	Seed     uint64
	Cluster  string
	Start    time.Time
	Interval time.Duration
	Duration time.Duration
	Nodes    []Node
	Jobs     []Job
	Faults   []Fault
}

// Span is the time from From up to To. The zero value is empty.
type Span struct{ From, To time.Duration }

func (s Span) has(t time.Duration) bool { return s.From <= t && t < s.To }

// Node is a machine and its agent. The zero value is eight H100s that report on time.
type Node struct {
	A100 bool
	// NoProfiling leaves out SM, tensor and bandwidth activity, and link traffic.
	NoProfiling bool
	// NoRDMA leaves out the rdma receiver's metrics.
	NoRDMA bool
	// Warm puts it in a row whose air is 8 °C warmer.
	Warm bool
	// Skew is how far its clock is ahead, and Delay how long its reports take to arrive.
	Skew, Delay time.Duration
	// Queued is a time in which its reports wait, to arrive together afterwards.
	Queued Span
	// AgentDown is a time in which it works but reports nothing.
	AgentDown Span
}

// Job holds whole nodes, which no other job may hold at the same time.
type Job struct {
	ID       string
	Nodes    []int
	Span     Span
	Patterns []Pattern
}

// Pattern is a way in which the GPUs of a healthy job differ, or change.
type Pattern string

// The patterns.
const (
	// Pipeline is stages with different amounts and kinds of work.
	Pipeline Pattern = "pipeline"
	// UnevenRanks gives each rank its own share of work, and one far more.
	UnevenRanks Pattern = "uneven_ranks"
	// StarvedRank makes one GPU wait for its host in each step.
	StarvedRank Pattern = "starved_rank"
	// Checkpoints are pauses of 20 s to 4 min, with no traffic after the first copy.
	Checkpoints Pattern = "checkpoints"
	// LongCheckpoints are pauses of 6 to 9 min, in which one rank streams the state out.
	LongCheckpoints Pattern = "long_checkpoints"
	// SlowStart is up to 7 min of loading and compiling, which ranks finish at different times.
	SlowStart Pattern = "slow_start"
	// SharedCap lowers the power limit of all the job's GPUs alike.
	SharedCap Pattern = "shared_cap"
	// Inference is replicas that follow their own requests, and wait for nobody.
	Inference Pattern = "inference"
)

// Patterns lists every Pattern.
var Patterns = []Pattern{Pipeline, UnevenRanks, StarvedRank, Checkpoints, LongCheckpoints, SlowStart, SharedCap, Inference}

// Fault belongs to the hardware, so it strikes each job that runs there while it lasts.
type Fault struct {
	Kind Kind
	Node int
	// GPU is an index, or for LinkDown a port's.
	GPU  int
	Span Span
	// Severity is from 0, which may slow nothing, to 1. It has no bearing on a stall.
	Severity float64
}

// Kind is what is wrong.
type Kind string

// The faults that slow a GPU, and those that stall its job for good.
const (
	Cooling      Kind = "cooling"
	PowerLimit   Kind = "power_limit"
	PowerBrake   Kind = "power_brake"
	LockedClock  Kind = "locked_clock"
	NarrowPCIe   Kind = "narrow_pcie"
	NVLinksDown  Kind = "nvlinks_down"
	NVLinkErrors Kind = "nvlink_errors"

	DeadNode Kind = "dead_node"
	LinkDown Kind = "link_down"
	// HungRank is a process that launches nothing more, and StuckKernel a kernel that never ends.
	HungRank    Kind = "hung_rank"
	StuckKernel Kind = "stuck_kernel"
	LostGPU     Kind = "lost_gpu"
)

// Slowing and Stalling list every Kind between them.
var (
	Slowing  = []Kind{Cooling, PowerLimit, PowerBrake, LockedClock, NarrowPCIe, NVLinksDown, NVLinkErrors}
	Stalling = []Kind{DeadNode, LinkDown, HungRank, StuckKernel, LostGPU}
)

// NodeName is the name of the node with this index in the plan. It is unlike a real node's, which a gateway might drain.
func NodeName(node int) string { return fmt.Sprintf("sim-%04d", node) }

// UUID is the UUID of a node's GPU.
func UUID(node, gpu int) string { return fmt.Sprintf("GPU-f%07x-1111-2222-3333-%012x", node, gpu) }

// RDMADevice is the name of the adapter that serves a GPU.
func RDMADevice(gpu int) string { return "mlx5_" + strconv.Itoa(gpu) }
