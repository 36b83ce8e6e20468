package gpu

import "time"

// Field is a measurement, by DCGM's field id and in DCGM's unit.
type Field uint16

// IsProfiling reports whether a field comes from the GPU's performance counters.
func (f Field) IsProfiling() bool { return f >= 1001 && f < 1100 }

// IsPerInstance reports whether each MIG instance has a value of its own, by the
// levels in DCGM's dcgm_fields.cpp. The video engines' counters are the board's.
func (f Field) IsPerInstance() bool {
	isMemory := f == 90 || f == 92 || f == 93 || f >= 250 && f <= 254
	return isMemory || f >= 1001 && f <= 1008 || f >= 1013 && f <= 1016
}

// Sample is a field's value and the time at which the driver gave it.
type Sample struct {
	Value float64   `json:"value"`
	Time  time.Time `json:"time"`
	// Text is the value of a field that is a string.
	Text string `json:"-"`
}

// Samples has only fields that are supported, present and fresh.
type Samples = map[Field]Sample

// Spread sums up a field's samples since the last reading.
type Spread struct {
	Min, Max, Sum float64
	Count         int
}

// With adds a sample.
func (s Spread) With(value float64) Spread {
	if s.Count == 0 {
		return Spread{value, value, value, 1}
	}
	return Spread{min(s.Min, value), max(s.Max, value), s.Sum + value, s.Count + 1}
}

// VitalFields are temperature, power and utilization. A GPU that works has at least one.
var VitalFields = []Field{150, 155, 203}
