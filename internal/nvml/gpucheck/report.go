//go:build cgo

package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// cell is what one source says of one quantity.
type cell struct {
	text string
	// compared is false for a quantity that the source need not have, and does not.
	compared, agrees bool
}

var (
	missing  = cell{text: "missing", compared: true}
	notGiven = cell{text: "-"}
)

func compareText(theirs, ours string) cell {
	if ours == "" {
		return missing
	}
	return cell{ours, true, strings.EqualFold(theirs, ours)}
}

// compareNumbers holds our values against the range of nvidia-smi's, since the two are not read at one instant.
func compareNumbers(q quantity, theirs, ours []float64, optional bool) cell {
	switch {
	case len(ours) == 0 && optional:
		return notGiven
	case len(ours) == 0:
		return missing
	}
	text := span(ours)
	if q.moves {
		ours = slices.Sorted(slices.Values(ours))[len(ours)/2:][:1]
	}
	least, most := slices.Min(theirs), slices.Max(theirs)
	return cell{text, true, slices.Min(ours) >= least*(1-q.share)-q.slack && slices.Max(ours) <= most*(1+q.share)+q.slack}
}

func span(values []float64) string {
	format := func(n float64) string { return strconv.FormatFloat(math.Round(n*10)/10, 'f', -1, 64) }
	if least, most := format(slices.Min(values)), format(slices.Max(values)); least != most {
		return least + " to " + most
	}
	return format(values[0])
}

type table struct {
	*tabwriter.Writer
	theirs             *record
	ours               []*record
	compared, differed int
}

func (t *table) row(uuid, name, theirs string, compare func(*record) cell) {
	line, result := []string{cmp.Or(t.theirs.texts[key{uuid, "index"}], "?"), name, theirs}, "not compared"
	var differing []string
	for _, r := range t.ours {
		c := compare(r)
		if line = append(line, c.text); !c.compared {
			continue
		}
		if t.compared, result = t.compared+1, "ok"; !c.agrees {
			differing = append(differing, r.name)
		}
	}
	if t.differed += len(differing); differing != nil {
		result = strings.Join(differing, " and ") + " DISAGREES"
	}
	fmt.Fprintln(t, strings.Join(append(line, result), "\t"))
}

func (t *table) numbers(uuid string, q quantity, optional bool) {
	if theirs := t.theirs.numbers[key{uuid, q.names[0]}]; len(theirs) > 0 {
		t.row(uuid, q.name(), span(theirs), func(r *record) cell {
			promised := q.field.IsProfiling() && r.hasGPM[uuid]
			return compareNumbers(q, theirs, r.numbers[key{uuid, q.name()}], optional && !promised)
		})
	}
}

func (t *table) gpu(uuid string) {
	t.row(uuid, "uuid", uuid, func(r *record) cell {
		if !slices.Contains(r.uuids, uuid) {
			return missing
		}
		return cell{"same", true, true}
	})
	for _, name := range append(slices.Sorted(maps.Keys(identity)), migDevices) {
		theirs, ok := t.theirs.texts[key{uuid, name}]
		if !ok {
			continue
		}
		shown := theirs
		if name == migDevices {
			shown = strconv.Itoa(len(strings.Fields(theirs)))
		}
		t.row(uuid, name, shown, func(r *record) cell {
			c := compareText(theirs, r.texts[key{uuid, name}])
			if c.agrees {
				c.text = "same"
			}
			return c
		})
	}
	for _, q := range quantities {
		t.numbers(uuid, q, q.label != "")
	}
	t.numbers(uuid, linksUp, false)
	// A process may come and go between two readings, and DCGM has none.
	for _, k := range slices.SortedFunc(maps.Keys(t.theirs.numbers), func(a, b key) int { return cmp.Compare(a.name, b.name) }) {
		if q := processMemory; k.uuid == uuid && strings.HasPrefix(k.name, q.name()) {
			q.names = []string{k.name}
			t.numbers(uuid, q, true)
		}
	}
}

// report prints the table, and returns the exit status.
func report(out io.Writer, theirs *record, ours []*record) int {
	t := table{Writer: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), theirs: theirs, ours: ours}
	fmt.Fprint(t, "GPU\tQUANTITY\tnvidia-smi")
	for _, r := range ours {
		fmt.Fprint(t, "\t", r.name)
	}
	fmt.Fprintln(t, "\tRESULT")
	var idle, unknown []string
	for _, uuid := range theirs.uuids {
		t.gpu(uuid)
		switch index, busy := theirs.texts[key{uuid, "index"}], theirs.numbers[key{uuid, utilization}]; {
		case len(busy) == 0:
			unknown = append(unknown, index)
		case slices.Max(busy) < 10:
			idle = append(idle, index)
		}
	}
	for _, r := range ours {
		for _, uuid := range r.uuids {
			if !slices.Contains(theirs.uuids, uuid) {
				t.row(uuid, "uuid", "missing", func(other *record) cell {
					if other != r {
						return notGiven
					}
					return cell{text: uuid, compared: true}
				})
			}
		}
	}
	_ = t.Flush()

	fmt.Fprintln(out)
	if idle != nil {
		fmt.Fprintf(out, "GPUs %v were idle, and zeros agree in any unit. Run this again while your own work runs on them.\n", idle)
	}
	if unknown != nil {
		fmt.Fprintf(out, "nvidia-smi gives no utilization for GPUs %v, as with MIG, so they may have been idle.\n", unknown)
	}
	if t.differed > 0 {
		fmt.Fprintf(out, "FAILED: %d of %d comparisons disagree.\n", t.differed, t.compared)
		return disagreed
	}
	fmt.Fprintf(out, "Passed: all %d comparisons agree.\n", t.compared)
	return agreed
}
