//go:build cgo

package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/otelcolgpu/otelcol-gpu/internal/dcgm"
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/nvml"
)

// The exit statuses.
const (
	agreed = iota
	disagreed
	unchecked
)

// startUp is how long a source may take over its first reading. An embedded DCGM is slow to start.
const startUp = time.Minute

type source struct {
	name string
	read func(context.Context) (gpu.Snapshot, error)
}

func main() {
	rounds := flag.Int("rounds", 20, "how many readings to take, a second apart")
	useDCGM := flag.Bool("dcgm", true, "check the DCGM source too, if its library is installed")
	endpoint := flag.String("endpoint", "", "nv-hostengine's host:port or unix:///path; empty embeds the engine")
	flag.Parse()
	if err := dcgm.Endpoint(*endpoint).Validate(); err != nil || flag.NArg() > 0 || *rounds < 5 || *rounds > 3600 {
		fmt.Fprintln(os.Stderr, cmp.Or(err, errors.New("gpucheck takes only flags, and -rounds is from 5 to 3600")))
		os.Exit(unchecked)
	}
	sources := []source{{"NVML", nvml.Open(request(true)).Read}}
	if *useDCGM {
		// Open fails only for a second endpoint. DCGM's profiling could shut the workload's own profiler out.
		engine, _ := dcgm.Open(dcgm.Endpoint(*endpoint), request(false))
		sources = append(sources, source{"DCGM", engine.Read})
	}
	os.Exit(check(context.Background(), os.Stdout, runSMI, sources, *rounds))
}

func request(profiling bool) gpu.Request {
	r := gpu.Request{Interval: time.Second, Processes: profiling}
	if profiling {
		r.Fields = append(r.Fields, fieldGPMSupport)
	}
	for _, q := range quantities {
		if profiling || !q.field.IsProfiling() {
			r.Fields = append(r.Fields, q.field)
		}
	}
	return r
}

func check(ctx context.Context, out io.Writer, smi smi, sources []source, rounds int) int {
	status, err := measure(ctx, out, smi, sources, rounds)
	if err != nil {
		fmt.Fprintln(out, "Not checked:", err)
		return unchecked
	}
	return status
}

func measure(ctx context.Context, out io.Writer, smi smi, sources []source, rounds int) (int, error) {
	columns, err := smi.columns(ctx)
	if err != nil {
		return 0, err
	}
	var ours []*record
	var ready []source
	for _, s := range sources {
		switch err := awaken(ctx, s); {
		case errors.Is(err, dcgm.ErrNoLibrary):
			fmt.Fprintln(out, "DCGM is not installed, so only the NVML source is checked.")
		case err != nil:
			return 0, fmt.Errorf("the %s source: %w", s.name, err)
		default:
			ours, ready = append(ours, newRecord(s.name)), append(ready, s)
		}
	}
	// nvidia-smi goes first and last, and starts early, so that its values enclose even DCGM's cached ones.
	theirs := newRecord("nvidia-smi")
	for round := -2; ; round++ {
		if err := smi.read(ctx, columns, theirs); err != nil {
			return 0, err
		}
		if round == rounds {
			return report(out, theirs, ours), nil
		}
		time.Sleep(time.Second)
		for i, s := range ready {
			snapshot, err := s.read(ctx)
			if err != nil {
				return 0, fmt.Errorf("the %s source: %w", s.name, err)
			}
			if round >= 0 { // by now each fast field has been sampled since nvidia-smi began
				ours[i].addSnapshot(snapshot)
			}
		}
	}
}

func awaken(ctx context.Context, s source) error {
	for began := time.Now(); ; time.Sleep(time.Second) {
		if _, err := s.read(ctx); !errors.Is(err, gpu.ErrHung) || time.Since(began) > startUp {
			return err
		}
	}
}
