//go:build cgo

package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// smi runs nvidia-smi with some arguments, and gives its output.
type smi func(ctx context.Context, args ...string) (string, error)

const (
	smiTimeout = time.Minute
	asCSV      = "--format=csv,noheader,nounits"
)

func runSMI(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, smiTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "nvidia-smi", args...)
	command.WaitDelay = time.Second
	out, err := command.Output()
	if err != nil { // it prints its errors on standard output
		return "", fmt.Errorf("run nvidia-smi: %w\n%s", err, out)
	}
	return string(out), nil
}

// columns gives the name that this nvidia-smi has for each column, by ours. One unknown name would fail a whole query.
func (s smi) columns(ctx context.Context) (map[string]string, error) {
	help, err := s(ctx, "--help-query-gpu")
	if err != nil {
		return nil, err
	}
	columns := map[string]string{}
	for name := range identity {
		columns[name] = name
	}
	for _, q := range quantities {
		if i := slices.IndexFunc(q.names, func(name string) bool { return strings.Contains(help, `"`+name+`"`) }); i >= 0 {
			columns[q.names[0]] = q.names[i]
		}
	}
	return columns, nil
}

func (s smi) table(ctx context.Context, option string, names []string) ([][]string, error) {
	text, err := s(ctx, option+"="+strings.Join(names, ","), asCSV)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.LazyQuotes = len(names), true, true
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("read the output of nvidia-smi %s: %w\n%s", option, err, text)
	}
	return rows, nil
}

// parseNumber fails on all of nvidia-smi's ways of saying that there is none, such as [N/A].
func parseNumber(text string) (float64, bool) {
	if digits, isMask := strings.CutPrefix(text, "0x"); isMask {
		n, err := strconv.ParseUint(digits, 16, 64)
		return float64(n), err == nil
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil
}

func (s smi) read(ctx context.Context, columns map[string]string, into *record) error {
	ours, theirs := slices.Sorted(maps.Keys(columns)), []string{"uuid"}
	for _, name := range ours {
		theirs = append(theirs, columns[name])
	}
	rows, err := s.table(ctx, "--query-gpu", theirs)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return errors.New("nvidia-smi lists no GPU")
	}
	for _, row := range rows {
		into.addGPU(row[0])
		for i, name := range ours {
			text := row[i+1]
			if address, ok := gpu.ParsePCIAddress(text); ok {
				text = string(address)
			}
			if n, ok := parseNumber(text); ok && identity[name] == nil {
				into.add(row[0], name, n)
			} else if identity[name] != nil && text != "N/A" && !strings.HasPrefix(text, "[") {
				into.texts[key{row[0], name}] = text
			}
		}
	}
	// These fail on some GPUs and in some containers, which leaves only them unchecked.
	rows, _ = s.table(ctx, "--query-compute-apps", []string{"gpu_uuid", "pid", "used_gpu_memory"})
	for _, row := range rows {
		if n, ok := parseNumber(row[2]); ok {
			into.add(row[0], processName(row[1]), n)
		}
	}
	list, _ := s(ctx, "-L")
	for uuid, matches := range underEachGPU(list, migLine) {
		var devices []string
		for _, match := range matches {
			devices = append(devices, match[1]+":"+match[2])
		}
		into.setMIG(uuid, devices)
	}
	links, _ := s(ctx, "nvlink", "-s")
	for uuid, matches := range underEachGPU(links, linkLine) {
		into.add(uuid, linksUp.name(), float64(len(matches)))
	}
	return nil
}

var (
	gpuLine = regexp.MustCompile(`^GPU \d+: .*\(UUID: (\S+)\)`)
	// A profile's gigabytes are left out: nvidia-smi names the nominal size, and DCGM the usable one.
	migLine  = regexp.MustCompile(`^\s+MIG (?:\d+c\.)?(\d+g)\..*\(UUID: (\S+)\)`)
	linkLine = regexp.MustCompile(`^\s+Link \d+: [\d.]+ GB/s`)
)

// underEachGPU finds the lines that follow each GPU's heading, by its UUID.
func underEachGPU(text string, pattern *regexp.Regexp) map[string][][]string {
	found, uuid := map[string][][]string{}, ""
	for line := range strings.Lines(text) {
		if match := gpuLine.FindStringSubmatch(line); match != nil {
			uuid = match[1]
		} else if match := pattern.FindStringSubmatch(line); match != nil {
			found[uuid] = append(found[uuid], match)
		}
	}
	return found
}
