package gpustragglerconnector

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/consumer/consumertest"

	"github.com/otelcolgpu/otelcol-gpu/internal/pdatatest"
	"github.com/otelcolgpu/otelcol-gpu/internal/sim/fleet"
)

// The defaults are a quick check. docs/stragglers.md has the flags of the published figures.
var (
	firstSeed = flag.Uint64("seed", 1, "the seed of an evaluation's first trial")
	trials    = flag.Int("trials", 0, "how many trials each evaluation has; 0 is a few, with small jobs")
)

var causes = map[fleet.Kind]string{
	fleet.Cooling: "thermal", fleet.PowerLimit: "power", fleet.PowerBrake: "power", fleet.LockedClock: "clock",
	fleet.NarrowPCIe: "pcie", fleet.NVLinksDown: "nvlink", fleet.NVLinkErrors: "nvlink",
}

// trial is one job on a fleet of its own.
type trial struct {
	*rand.Rand
	fleet.Plan
	serial int
}

// jobNodes has jobs of 8 to 1,024 GPUs, and more of those that are quick to simulate.
// Its length is prime, so each size meets each kind of trial.
var jobNodes = []int{1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 4, 4, 4, 4, 4, 4, 8, 8, 8, 8, 16, 16, 32, 64, 128}

// eachTrial draws each trial's hardware and patterns.
func eachTrial(quick int, duration time.Duration, run func(*trial)) {
	count := *trials
	if count == 0 {
		count = quick
	}
	for i := range count {
		seed := *firstSeed + uint64(i)
		t := &trial{Rand: rand.New(rand.NewPCG(seed, 0)), serial: i}
		t.Plan = oneJob(seed, jobNodes[i%len(jobNodes)], duration, fleet.RandomPatterns(t.Rand)...)
		t.equip(t.IntN(8) == 0, t.IntN(8) == 0)
		run(t)
	}
}

func (t *trial) equip(warmRow, mixedModels bool) {
	a100, noProfiling := t.IntN(4) == 0, t.IntN(4) == 0
	for i := range t.Nodes {
		node := fleet.Node{A100: a100 != (mixedModels && i%4 == 1), NoProfiling: noProfiling, Warm: warmRow && i <= len(t.Nodes)/4}
		t.Nodes[i] = node.WithTroubles(t.Rand, t.Duration)
	}
}

func (t *trial) play(tb testing.TB) (pdatatest.Items, []fleet.Truth) {
	r := newRig(tb, options{metrics: consumertest.NewNop()})
	truth := r.play(t.Plan)
	return r.events(), truth
}

func (t *trial) String() string {
	return fmt.Sprintf("seed %d, %d GPUs, %v, no profiling %t", t.Seed, 8*len(t.Nodes), t.Jobs[0].Patterns, t.Nodes[0].NoProfiling)
}

// tally counts hits among cases, by row.
type tally map[string][2]int

func (t tally) add(row string, hit bool) {
	counts := t[row]
	if counts[1]++; hit {
		counts[0]++
	}
	t[row] = counts
}

func (t tally) ratio(row string) float64 { return float64(t[row][0]) / float64(t[row][1]) }

func (t tally) String() string {
	var b strings.Builder
	for _, row := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&b, "\n%-56s %4d of %4d  %.3f", row, t[row][0], t[row][1], t.ratio(row))
	}
	return b.String()
}

func percentiles(values []float64) string {
	if len(values) == 0 {
		return "none"
	}
	slices.Sort(values)
	at := func(p int) float64 { return values[(len(values)-1)*p/100] }
	return fmt.Sprintf("p10 %.2f, p50 %.2f, p90 %.2f, of %d", at(10), at(50), at(90), len(values))
}

func hardwareBlame(events pdatatest.Items) pdatatest.Items {
	return slices.DeleteFunc(stragglers(events), func(e pdatatest.Item) bool { return e.Attrs["gpu.straggler.cause"] == "none" })
}

// A planted GPU is found if it is blamed with the right cause within two windows of the job first feeling the fault.
func TestEvaluateStragglers(t *testing.T) {
	counts := tally{}
	var delays, lossRatios []float64
	eachTrial(len(fleet.Slowing), 21*minute, func(trial *trial) {
		trial.Jobs[0].Span.To = 20 * minute
		fault := fleet.Fault{
			Kind: fleet.Slowing[trial.serial%len(fleet.Slowing)], Node: trial.IntN(len(trial.Nodes)), GPU: trial.IntN(8),
			Span: from(time.Duration(trial.Int64N(int64(9 * minute)))), Severity: trial.Float64(),
		}
		trial.Faults = []fleet.Fault{fault}
		if len(trial.Nodes) > 1 && (fault.Kind == fleet.Cooling || fault.Kind == fleet.PowerBrake) && trial.IntN(8) == 0 {
			for range 7 { // a fan or a supply of the whole node
				fault.GPU = (fault.GPU + 1) % 8
				trial.Faults = append(trial.Faults, fault)
			}
		}
		events, truths := trial.play(t)
		counts.add("trials with a stall", len(stalls(events)) > 0)
		for _, e := range stalls(events) {
			t.Errorf("%v, %+v: %s", trial, fault, e.Body)
		}
		blamed := hardwareBlame(events)
		for _, e := range blamed {
			i := slices.IndexFunc(truths, func(truth fleet.Truth) bool { return truth.UUID == e.Attrs["gpu_uuid"] })
			right := i >= 0 && e.Attrs["gpu.straggler.cause"] == causes[fault.Kind] && e.Time.After(start.Add(fault.Span.From))
			counts.add("precision: a planted fault, with its cause", right)
			counts.add("precision: and it slowed the GPU by 2% or more", right && truths[i].Slowdown >= 0.02)
			if !right {
				t.Logf("wrong blame in %v: %s", trial, e.Body)
			}
		}
		for _, truth := range truths {
			own := blamed.Where("", "gpu_uuid", truth.UUID, "gpu.straggler.cause", causes[truth.Kind])
			found := len(own) > 0 && own[0].Time.Sub(truth.From) <= 2*window
			if truth.Slowdown < 0.1 {
				counts.add(map[bool]string{true: "found: under 2% slower", false: "found: 2% to 10% slower"}[truth.Slowdown < 0.02], found)
				continue
			}
			for _, row := range []string{"", fmt.Sprint(": ", truth.Kind), fmt.Sprintf(": %4d GPUs", truth.JobGPUs), fmt.Sprint(": with no profiling, ", trial.Nodes[0].NoProfiling)} {
				counts.add("recall"+row, found)
			}
			if !found {
				t.Logf("missed in %v: %s, %.0f%% slower from %v; blamed %d times", trial, truth.Kind, 100*truth.Slowdown, truth.From.Sub(start), len(own))
				continue
			}
			counts.add("episodes that came in one piece", len(own) == 1)
			delays = append(delays, own[0].Time.Sub(truth.From).Minutes())
			end := events.Where("gpu.straggler", "gpu_uuid", truth.UUID, "gpu.straggler.state", "ended").Last()
			if len(truths) == 1 && truth.LostGPUHours > 0.001*float64(truth.JobGPUs) && end.Attrs["gpu.straggler.lost_gpu_hours"] != "" {
				lossRatios = append(lossRatios, number(t, end, "gpu.straggler.lost_gpu_hours")/truth.LostGPUHours)
			}
		}
	})
	t.Logf("%v\nminutes to the event: %s\nestimated over true GPU-hours: %s", counts, percentiles(delays), percentiles(lossRatios))
	assert.GreaterOrEqual(t, counts.ratio("recall"), 0.95)
	assert.GreaterOrEqual(t, counts.ratio("precision: a planted fault, with its cause"), 0.95)
}

func TestEvaluateBenignJobs(t *testing.T) {
	const warmRow, mixedModels, several = "warm_row", "mixed_models", "several"
	scenarios := append(slices.Clone(fleet.Patterns), warmRow, mixedModels, several)
	counts := tally{}
	eachTrial(len(scenarios), 26*minute, func(trial *trial) {
		scenario, job := scenarios[trial.serial%len(scenarios)], &trial.Jobs[0]
		job.Patterns = []fleet.Pattern{scenario}
		if scenario == several {
			job.Patterns = []fleet.Pattern{fleet.Pipeline, fleet.UnevenRanks, fleet.Checkpoints, fleet.SlowStart, fleet.SharedCap}
		}
		trial.equip(scenario == warmRow || scenario == several, scenario == mixedModels || scenario == several)
		events, _ := trial.play(t)
		for _, e := range slices.Concat(hardwareBlame(events), stalls(events)) {
			t.Errorf("%v: %s", trial, e.Body)
		}
		counts.add("jobs with hardware blame", len(hardwareBlame(events)) > 0)
		counts.add("jobs with a stall", len(stalls(events)) > 0)
		counts.add("jobs with a straggler of no cause: "+string(scenario), len(stragglers(events)) > 0)
	})
	t.Log(counts)
}

var suspectKinds = map[fleet.Kind]string{
	fleet.DeadNode: "silent", fleet.LinkDown: "rdma_port", fleet.HungRank: "odd_rank", fleet.StuckKernel: "odd_rank", fleet.LostGPU: "gpu_fault",
}

// namesFirst reports whether there is one stall, whose first suspect is the fault.
func namesFirst(tb testing.TB, events pdatatest.Items, truth fleet.Truth) bool {
	if len(stalls(events)) != 1 || len(suspects(tb, stalls(events)[0])) == 0 {
		return false
	}
	first := suspects(tb, stalls(events)[0])[0]
	return first == suspect{suspectKinds[truth.Kind], truth.Node, first.Evidence, truth.UUID, truth.RDMADevice}
}

// The jobs have 512 GPUs, or 16 in the quick check.
func TestEvaluateStalls(t *testing.T) {
	counts := tally{}
	var delays []float64
	eachTrial(len(fleet.Stalling), 0, func(trial *trial) {
		nodes, at := 2, 11*minute+time.Duration(trial.Int64N(int64(3*minute)))
		if *trials > 0 {
			nodes = 64
		}
		patterns := slices.DeleteFunc(trial.Jobs[0].Patterns, func(p fleet.Pattern) bool { return p == fleet.Inference })
		trial.Plan = oneJob(trial.Seed, nodes, at+8*minute, patterns...)
		trial.equip(trial.IntN(8) == 0, trial.IntN(8) == 0)
		kind := fleet.Stalling[trial.serial%len(fleet.Stalling)]
		trial.Faults = []fleet.Fault{{Kind: kind, Node: trial.IntN(nodes), GPU: trial.IntN(8), Span: from(at)}}
		events, truths := trial.play(t)
		counts.add("reported once", len(stalls(events)) == 1)
		counts.add("trials with hardware blame", len(hardwareBlame(events)) > 0)
		right := namesFirst(t, events, truths[0])
		counts.add("named first: "+string(kind), right)
		if counts.add("named first", right); right {
			delays = append(delays, stalls(events)[0].Time.Sub(truths[0].From).Minutes())
		} else {
			t.Logf("%v: %s of %s at %v, %+v: %s", trial, kind, truths[0].Node, at, trial.Nodes[trial.Faults[0].Node], stalls(events).Last().Body)
		}
	})
	t.Logf("%v\nminutes to the event: %s", counts, percentiles(delays))
	assert.GreaterOrEqual(t, counts.ratio("named first"), 0.95)
}
