//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A job at 500 W on two GPUs outlasts a kill -9, and another is shorter than a collection.
func TestReceiptsAddUpAcrossAKill(t *testing.T) {
	t.Parallel()
	node, backend, state := startSim(t, `
node: {gpus: 4}
jobs: [{id: long, gpus: [0, 1], workload: steady, start: 8s, end: 24s}]`), startSink(t), t.TempDir()
	overlay, err := os.ReadFile(inRepo("configs/overlays/receipts.yaml"))
	require.NoError(t, err)
	prices := filepath.Join(state, "prices.yaml")
	require.NoError(t, os.WriteFile(prices, []byte("h100: 3600"), 0o600))
	agent := startAgent(t, backend.url, append(node.env(), "GPU_JOB_MAPPING_DIR="+node.jobsDir(), "STATE_DIRECTORY="+state),
		string(overlay), "connectors: {gpu_cost: {event_delay: 2s, prices: '${file:"+prices+"}'}}")

	backend.awaitEvents(t, 2, "gpu.job.start", "job_id", "long")
	require.NoError(t, os.WriteFile(filepath.Join(node.jobsDir(), "3"), []byte("=short\n"), 0o600))
	backend.awaitEvents(t, 1, "gpu.job.start", "job_id", "=short")
	require.NoError(t, os.Remove(filepath.Join(node.jobsDir(), "3")))
	backend.awaitEvents(t, 1, "gpu.job.receipt", "job_id", "=short")
	time.Sleep(time.Until(node.began.Add(14 * time.Second)))
	agent.kill()
	time.Sleep(3 * time.Second)
	agent.start()
	backend.awaitEvents(t, 1, "gpu.job.receipt", "job_id", "long", "gpu.job.period.reason", "job_end")
	// A new price closes the period, as midnight would.
	require.NoError(t, os.WriteFile(prices, []byte("h100: 1"), 0o600))
	agent.signal(syscall.SIGHUP)
	backend.awaitEvents(t, 1, "gpu.job.receipt", "job_id", "", "gpu.job.period.reason", "price_change")
	agent.kill()

	held := func(job string) float64 {
		events := backend.events().Where("", "job_id", job)
		return events.Where("gpu.job.end")[0].Time.Sub(events.Where("gpu.job.start")[0].Time).Seconds()
	}
	file := filepath.Join(state, "receipts", "receipts.json")
	out, err := exec.Command(inRepo("bin/gpuctl"), "report", "--format", "json", file, file).Output()
	require.NoError(t, err)
	var report struct {
		From, To time.Time
		Notes    []string
		Rows     []struct {
			Kind, Job string
			Hours     float64 `json:"gpu_hours"`
			Busy      float64 `json:"busy_hours"`
			Unknown   float64 `json:"unknown_hours"`
			KWh       float64 `json:"energy_kwh"`
			Cost      float64
		}
	}
	require.NoError(t, json.Unmarshal(out, &report))
	text, err := exec.Command(inRepo("bin/gpuctl"), "report", file).CombinedOutput()
	require.NoError(t, err)
	t.Logf("%s\n%+v", text, report)

	require.Len(t, report.Rows, 6)
	long, short, total := report.Rows[0], report.Rows[1], report.Rows[5]
	assert.Equal(t, []string{"long", "=short", "total"}, []string{long.Job, short.Job, total.Kind})
	assert.Empty(t, report.Notes)
	assert.InDelta(t, 32, long.Cost, 3)
	assert.InDelta(t, 2*held("long"), long.Cost, 0.2, "a GPU-second costs 1")
	assert.InDelta(t, held("=short"), short.Cost, 1e-6)
	assert.Greater(t, long.Unknown*3600, 2*3.0, "the time that the collector was down")
	assert.Positive(t, long.Busy)
	assert.InEpsilon(t, 500*long.Hours, 1000*long.KWh, 0.2)

	// Each GPU's time begins with its first collection.
	times := backend.points().Where("gpu.time", "gpu.index", "0")
	assert.InDelta(t, 4*report.To.Sub(times[0].Start).Seconds(), total.Hours*3600, 1e-4)
	sums := map[time.Time]float64{}
	for _, p := range times {
		sums[p.Time] += p.Value
	}
	for at, sum := range sums {
		// The exporter's queue may send a batch again after the kill.
		if repeats := len(times.After(at.Add(-1)))/5 - len(times.After(at))/5; sum > 0 {
			assert.InDelta(t, at.Sub(times[0].Start).Seconds(), sum/float64(repeats), 1e-6)
		}
	}
	assert.NotContains(t, agent.log(), "after its time had been booked")
}
