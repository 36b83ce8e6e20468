//go:build cgo

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// quantity is a field of ours, and the column of nvidia-smi --query-gpu that should agree with it.
type quantity struct {
	field gpu.Field
	// names are the column's, the newest first. A quantity that nvidia-smi lacks has the column of a like one.
	names []string
	// label is for such a quantity. Not every GPU has those.
	label string
	// scale turns our unit into nvidia-smi's. 0 is 1.
	scale float64
	// slack and share are how far outside nvidia-smi's range ours may lie: an amount, and a part of the value.
	slack, share float64
	// moves is for a gauge that changes between two readings. Only its median is compared.
	moves bool
}

func column(field gpu.Field, names ...string) quantity { return quantity{field: field, names: names} }

func (q quantity) within(slack, share float64) quantity {
	q.slack, q.share = slack, share
	return q
}

func (q quantity) moving(slack, share float64) quantity {
	q.moves = true
	return q.within(slack, share)
}

func (q quantity) times(scale float64) quantity {
	q.scale = scale
	return q
}

func (q quantity) called(label string) quantity {
	q.label = label
	return q
}

func (q quantity) name() string { return cmp.Or(q.label, q.names[0]) }

const (
	fieldGPMSupport = 94
	fieldEnergy     = 156
	utilization     = "utilization.gpu"
	powerDraw       = "power.draw"
)

// nvidia-smi rounds mebibytes up and gives limits to a hundredth of a watt, where DCGM rounds both down.
var quantities = []quantity{
	column(150, "temperature.gpu").moving(2, 0),
	column(140, "temperature.memory").moving(2, 0),
	column(155, powerDraw).moving(3, 0.05),
	column(157, "power.draw.instant").moving(3, 0.1),
	column(fieldEnergy, powerDraw).moving(10, 0.2).times(1e-3).called("energy a second, against power.draw"),
	column(164, "enforced.power.limit").within(1, 0),
	column(100, "clocks.current.sm").moving(0, 0.05),
	column(101, "clocks.current.memory").moving(0, 0.05),
	column(113, "clocks.max.sm"),
	column(114, "clocks.max.memory"),
	column(112, "clocks_event_reasons.active", "clocks_throttle_reasons.active").moving(0, 0),
	column(1420, "clocks_event_reasons_counters.sw_power_cap").times(1e-3).within(1, 0),
	column(1422, "clocks_event_reasons_counters.sw_thermal_slowdown").times(1e-3).within(1, 0),
	column(1423, "clocks_event_reasons_counters.hw_thermal_slowdown").times(1e-3).within(1, 0),
	column(203, utilization).moving(5, 0),
	column(1001, utilization).moving(25, 0).times(100).called("engine activity, against utilization.gpu"),
	column(204, "utilization.memory").moving(5, 0),
	column(206, "utilization.encoder").moving(5, 0),
	column(207, "utilization.decoder").moving(5, 0),
	column(250, "memory.total").within(1, 0),
	column(253, "memory.reserved").within(1, 0),
	column(252, "memory.used").moving(1, 0.01),
	column(251, "memory.free").moving(1, 0.01),
	column(237, "pcie.link.gen.current").moving(0, 0),
	column(235, "pcie.link.gen.max"),
	column(238, "pcie.link.width.current").moving(0, 0),
	column(236, "pcie.link.width.max"),
	column(310, "ecc.errors.corrected.volatile.total"),
	column(311, "ecc.errors.uncorrected.volatile.total"),
	column(312, "ecc.errors.corrected.aggregate.total"),
	column(313, "ecc.errors.uncorrected.aggregate.total"),
	column(390, "retired_pages.single_bit_ecc.count"),
	column(391, "retired_pages.double_bit.count"),
	column(394, "remapped_rows.correctable"),
	column(393, "remapped_rows.uncorrectable"),
}

// These come from other commands of nvidia-smi's.
var (
	linksUp       = column(0, "NVLinks that are up")
	processMemory = column(0, "memory of process ").moving(1, 0.05)
)

func processName(pid string) string { return processMemory.name() + pid }

const migDevices = "MIG devices"

// identity has the columns that must be the same text as ours.
var identity = map[string]func(gpu.Device) string{
	"index":          func(d gpu.Device) string { return strconv.Itoa(d.Index) },
	"name":           func(d gpu.Device) string { return d.Model },
	"serial":         func(d gpu.Device) string { return d.Serial },
	"pci.bus_id":     func(d gpu.Device) string { return string(d.PCI) },
	"driver_version": func(d gpu.Device) string { return d.Driver },
	"vbios_version":  func(d gpu.Device) string { return d.Firmware },
}

// key is a GPU's UUID and the name of one of its quantities.
type key struct{ uuid, name string }

// record is all that one source, or nvidia-smi, has said.
type record struct {
	name    string
	uuids   []string
	texts   map[key]string
	numbers map[key][]float64
	// energy is each GPU's first sample of it.
	energy map[string]gpu.Sample
	// hasGPM is true for a GPU that must give profiling metrics.
	hasGPM map[string]bool
}

func newRecord(name string) *record {
	return &record{name: name, texts: map[key]string{}, numbers: map[key][]float64{}, energy: map[string]gpu.Sample{}, hasGPM: map[string]bool{}}
}

func (r *record) addGPU(uuid string) {
	if !slices.Contains(r.uuids, uuid) {
		r.uuids = append(r.uuids, uuid)
	}
}

func (r *record) add(uuid, name string, n float64) {
	r.numbers[key{uuid, name}] = append(r.numbers[key{uuid, name}], n)
}

func (r *record) setMIG(uuid string, devices []string) {
	if slices.Sort(devices); len(devices) > 0 {
		r.texts[key{uuid, migDevices}] = strings.Join(devices, " ")
	}
}

func (r *record) addSnapshot(snapshot gpu.Snapshot) {
	for _, reading := range snapshot.GPUs {
		uuid := reading.Device.UUID
		r.addGPU(uuid)
		r.hasGPM[uuid] = reading.Samples[fieldGPMSupport].Value == 1
		for name, get := range identity {
			r.texts[key{uuid, name}] = get(reading.Device)
		}
		for _, q := range quantities {
			switch sample, ok := reading.Samples[q.field]; {
			case !ok:
			case q.field != fieldEnergy:
				r.add(uuid, q.name(), sample.Value*cmp.Or(q.scale, 1))
			case r.energy[uuid].Time.IsZero():
				r.energy[uuid] = sample
			case sample.Time.After(r.energy[uuid].Time):
				first := r.energy[uuid]
				r.numbers[key{uuid, q.name()}] = []float64{(sample.Value - first.Value) * q.scale / sample.Time.Sub(first.Time).Seconds()}
			}
		}
		if reading.Links != nil {
			r.add(uuid, linksUp.name(), float64(reading.Links.Up))
		}
		for _, p := range reading.Processes {
			r.add(uuid, processName(strconv.Itoa(p.PID)), float64(p.Bytes>>20))
		}
		var devices []string
		for _, instance := range reading.Instances {
			if instance.UUID != "" {
				devices = append(devices, fmt.Sprintf("%dg:%s", instance.Slices, instance.UUID))
			}
		}
		r.setMIG(uuid, devices)
	}
}
