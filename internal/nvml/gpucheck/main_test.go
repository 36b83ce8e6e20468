//go:build cgo

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcolgpu/otelcol-gpu/internal/dcgm"
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/nvml"
	"github.com/otelcolgpu/otelcol-gpu/internal/nvml/nvmltest"
	"github.com/otelcolgpu/otelcol-gpu/internal/sim"
)

const busyNode = `
node: {gpus: 2}
jobs: [{id: a, gpus: [0, 1], workload: training}]
faults: [{kind: set, gpu: 0, fields: {310: 2, 312: 7, 394: 1, 240: 5000000, 1420: 5000000}}]
`

// fakeSMI prints a simulated machine as nvidia-smi of driver 590 does. It is too old for one column, and has an old name for another.
type fakeSMI struct{ *sim.Machine }

func (fakeSMI) JobsChanged(int, []string) {}

func (fakeSMI) Logged(time.Time, string) {}

func (fakeSMI) Signalled(time.Time, int, int, int) {}

var fakeColumns = map[string]int{
	"uuid": 54, "index": 52, "name": 50, "serial": 53, "pci.bus_id": 57, "driver_version": 1, "vbios_version": 85,
	"temperature.gpu": 150, "temperature.memory": 140, "power.draw": 155, "enforced.power.limit": 164,
	"clocks.current.sm": 100, "clocks.max.memory": 114, "clocks_throttle_reasons.active": 112, "clocks_event_reasons_counters.sw_power_cap": 1420,
	"utilization.gpu": 203, "utilization.memory": 204, "memory.total": 250, "memory.used": 252, "pcie.link.width.current": 238,
	"ecc.errors.corrected.volatile.total": 310, "ecc.errors.corrected.aggregate.total": 312,
	"remapped_rows.correctable": 394, "retired_pages.double_bit.count": 391,
}

func (f fakeSMI) value(index, field int) string {
	switch v := f.Read(index, field); {
	case v.Missing != 0:
		return "[N/A]"
	case v.Text != "":
		return v.Text
	case field == 112:
		return fmt.Sprintf("0x%016X", int(v.Number))
	case field == 155, field == 164:
		return fmt.Sprintf("%.2f", v.Number)
	case field == 1420:
		return fmt.Sprint(int(v.Number / 1000))
	default:
		return fmt.Sprint(math.Ceil(v.Number))
	}
}

func (f fakeSMI) run(_ context.Context, args ...string) (string, error) {
	f.Advance(time.Now())
	option, names, _ := strings.Cut(args[0], "=")
	if option == "--help-query-gpu" {
		return `"` + strings.Join(slices.Collect(maps.Keys(fakeColumns)), "\"\nText.\n\n\"") + `"`, nil
	}
	var out strings.Builder
	for i := range f.Hardware().GPUs {
		heading := fmt.Sprintf("GPU %d: NVIDIA H100 80GB HBM3 (UUID: %s)\n", i, sim.UUID(i))
		switch {
		case option == "--query-gpu":
			var row []string
			for name := range strings.SplitSeq(names, ",") {
				if fakeColumns[name] == 0 {
					return "", fmt.Errorf("field %q is not a valid field to query", name)
				}
				row = append(row, f.value(i, fakeColumns[name]))
			}
			out.WriteString(strings.Join(row, ", ") + "\n")
		case option == "--query-compute-apps" && i == 0:
			out.WriteString(sim.UUID(0) + ", 4242, 2194\n")
		case option == "-L" && f.Split(i):
			fmt.Fprintf(&out, "%s  MIG 1c.3g.40gb  Device  0: (UUID: MIG-%[2]d-2)\n  MIG 1g.10gb     Device  1: (UUID: MIG-%[2]d-7)\n"+
				"  MIG 1g.10gb     Device  2: (UUID: MIG-%[2]d-8)\n", heading, i)
		case option == "nvlink" && !f.Split(i):
			up, down := f.Links(i)
			out.WriteString(heading + strings.Repeat("\t Link 0: 26.562 GB/s\n", up) + strings.Repeat("\t Link 9: <inactive>\n", down))
		}
	}
	return out.String(), nil
}

// run checks the real NVML source on the mock, and a second source that alter spoils.
func run(t *testing.T, scenario string, alter func(*gpu.Snapshot) error) (status int, output string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		parsed, err := sim.ParseScenario(strings.NewReader(scenario))
		require.NoError(t, err)
		driver := nvmltest.New(t, parsed, time.Now())
		driver.With(func(s *nvmltest.State) {
			s.Processes = map[int][]gonvml.ProcessInfo{0: {{Pid: 4242, UsedGpuMemory: 2194 << 20}}}
		})
		library := nvml.NewLibrary(driver.API, driver)
		first, second := library.Open(request(true)), library.Open(request(false))
		sources := []source{{"NVML", first.Read}, {"DCGM", func(ctx context.Context) (gpu.Snapshot, error) {
			snapshot, err := second.Read(ctx)
			return snapshot, cmp.Or(err, alter(&snapshot))
		}}}
		var out strings.Builder
		status = check(t.Context(), &out, fakeSMI{sim.NewMachine(parsed, time.Now(), fakeSMI{})}.run, sources, 20)
		output = regexp.MustCompile(` {2,}`).ReplaceAllString(out.String(), " | ")
	})
	return status, output
}

func unaltered(*gpu.Snapshot) error { return nil }

func TestAgreement(t *testing.T) {
	status, output := run(t, busyNode, unaltered)
	assert.Equal(t, agreed, status, output)
	for _, line := range []string{
		"GPU | QUANTITY | nvidia-smi | NVML | DCGM | RESULT",
		"1 | pci.bus_id | 0000:2a:00.0 | same | same | ok",
		"0 | clocks_event_reasons_counters.sw_power_cap | 5000 | 5000 | 5000 | ok",
		"0 | ecc.errors.corrected.aggregate.total | 7 | 7 | 7 | ok",
		"0 | NVLinks that are up | 18 | 18 | 18 | ok",
		"0 | memory of process 4242 | 2194 | 2194 | - | ok",
		"0 | clocks_event_reasons.active | ", "0 | energy a second", "0 | engine activity", "Passed: all",
	} {
		assert.Contains(t, output, line)
	}
	assert.NotContains(t, output, "idle")
	assert.NotContains(t, output, "retired_pages", "nvidia-smi has no value")
}

func TestIdleGPUsAndMIG(t *testing.T) {
	status, output := run(t, "node: {gpus: 3, mig: [2]}\njobs: [{id: a, gpus: [0], workload: inference}]", func(*gpu.Snapshot) error { return dcgm.ErrNoLibrary })
	assert.Equal(t, agreed, status, output)
	for _, line := range []string{"DCGM is not installed", "GPUs [1] were idle", "no utilization for GPUs [2]", "2 | MIG devices | 3 | same | ok"} {
		assert.Contains(t, output, line)
	}
}

func TestDisagreement(t *testing.T) {
	scale := func(field gpu.Field, by float64) func(*gpu.Reading) {
		return func(r *gpu.Reading) {
			r.Samples[field] = gpu.Sample{Value: r.Samples[field].Value * by, Time: time.Now()}
		}
	}
	for name, spoil := range map[string]func(*gpu.Reading){
		"power.draw":      scale(155, 1000),
		"energy a second": scale(156, 1e-3),
		"utilization.gpu": scale(203, 0.01),
		"memory.total":    scale(250, 1.048576),
		"clocks_event_reasons_counters.sw_power_cap": scale(1420, 1e-3),
		"ecc.errors.corrected.volatile.total":        func(r *gpu.Reading) { r.Samples[310] = r.Samples[312] },
		"temperature.memory":                         func(r *gpu.Reading) { delete(r.Samples, 140) },
		"engine activity":                            func(r *gpu.Reading) { r.Samples[fieldGPMSupport] = gpu.Sample{Value: 1} },
		"pci.bus_id":                                 func(r *gpu.Reading) { r.Device.PCI = "0000:19:00.0" },
		"NVLinks":                                    func(r *gpu.Reading) { r.Links.Up-- },
	} {
		status, output := run(t, busyNode, func(s *gpu.Snapshot) error { spoil(&s.GPUs[0]); return nil })
		assert.Equal(t, disagreed, status, name)
		assert.Regexp(t, `(?m)^0 \| `+name+`.* \| DCGM DISAGREES$`, output)
		assert.Contains(t, output, "FAILED: 1 of", name)
	}
	status, output := run(t, busyNode, func(s *gpu.Snapshot) error { s.GPUs[1].Device.UUID = "GPU-other"; return nil })
	assert.Equal(t, disagreed, status)
	assert.Contains(t, output, "1 | uuid | "+sim.UUID(1)+" | same | missing | DCGM DISAGREES")
	assert.Contains(t, output, "? | uuid | missing | - | GPU-other | DCGM DISAGREES")
}

func TestSourceThatFailsIsNoPass(t *testing.T) {
	status, output := run(t, busyNode, func(*gpu.Snapshot) error { return gpu.ErrHung })
	assert.Equal(t, unchecked, status)
	assert.Equal(t, "Not checked: the DCGM source: not answering\n", output)
}

func TestNvidiaSMIThatFails(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for _, c := range []struct{ script, want string }{
		{"", "executable file not found"},
		{"echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "version mismatch"},
		{"echo 'No devices were found'", "wrong number of fields"},
		{"exit 0", "lists no GPU"},
	} {
		if c.script != "" {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+c.script+"\n"), 0o700))
		}
		var out strings.Builder
		assert.Equal(t, unchecked, check(t.Context(), &out, runSMI, nil, 5))
		assert.Contains(t, out.String(), c.want)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("GPU-a, 1, 2\n")
	f.Add("GPU-a, [N/A]\nGPU-b, 0x10\n")
	f.Add("GPU 0: x (UUID: GPU-a)\n  MIG 1g.10gb Device 0: (UUID: MIG-a)\n\t Link 0: 25 GB/s\n")
	f.Fuzz(func(t *testing.T, text string) {
		theirs := newRecord("nvidia-smi")
		fake := smi(func(context.Context, ...string) (string, error) { return text, nil })
		if fake.read(t.Context(), map[string]string{powerDraw: powerDraw}, theirs) == nil {
			assert.Equal(t, disagreed, report(io.Discard, theirs, []*record{newRecord("empty")}))
		}
	})
}
