package gpustragglerconnector

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcolgpu/otelcol-gpu/internal/sim/fleet"
)

// BenchmarkTenThousandGPUs feeds whole reports, each freshly built, and counts only the
// time that the connector's thread takes over them, once the first window is full.
func BenchmarkTenThousandGPUs(b *testing.B) {
	const warmUp, measured = window + minute, 2 * minute
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cpu := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_THREAD, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	memory := func() (stats runtime.MemStats) {
		runtime.ReadMemStats(&stats)
		return stats
	}
	liveMiB := func() float64 {
		runtime.GC()
		runtime.GC()
		return float64(memory().HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		plan := fleet.Plan{Seed: 1, Cluster: "lab", Start: start, Interval: 15 * time.Second, Duration: warmUp + measured}
		plan.Populate(fleet.Mix{Nodes: 1250, MaxJobNodes: 128, Stragglers: 0.3})
		// No node is left idle, since an idle GPU costs less.
		held := 0
		for _, job := range plan.Jobs {
			held += len(job.Nodes)
		}
		for ; held < len(plan.Nodes); held++ {
			last := &plan.Jobs[len(plan.Jobs)-1]
			last.Nodes = append(last.Nodes, held)
		}

		before := liveMiB()
		r := newRig(b, options{metrics: consumertest.NewNop(), logs: consumertest.NewNop()})
		var spent time.Duration
		var allocated uint64
		var points int
		var waiting []pmetric.Metrics
		for report := range fleet.New(plan).Reports() {
			if report.Arrives < warmUp {
				r.send(report.Metrics)
				continue
			}
			// Reports are timed fifty at a time, since the clock is coarse.
			if waiting = append(waiting, report.Metrics); len(waiting) < 50 {
				continue
			}
			bytes, began := memory().TotalAlloc, cpu()
			for _, metrics := range waiting {
				r.send(metrics)
				points += metrics.DataPointCount()
			}
			spent, allocated, waiting = spent+cpu()-began, allocated+memory().TotalAlloc-bytes, nil
		}
		b.ReportMetric(100*spent.Seconds()/measured.Seconds(), "%core")
		b.ReportMetric(float64(points)/measured.Seconds(), "points/sim-s")
		b.ReportMetric(float64(allocated)/(1<<20)/measured.Seconds(), "garbage-MiB/sim-s")
		b.ReportMetric(liveMiB()-before, "live-MiB")
		r.stop()
	}
}
