//go:build cgo

package dcgm

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	godcgm "github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// valuesPerCall keeps a call within go-dcgm's buffer pool. Each value takes 4 KiB.
const valuesPerCall = 128

// values are the samples that can be believed.
type values map[entity]gpu.Samples

func (all values) put(v *godcgm.FieldValue_v2, s gpu.Sample) {
	if all[entityOf(v)] == nil {
		all[entityOf(v)] = gpu.Samples{}
	}
	all[entityOf(v)][gpu.Field(v.FieldID)] = s
}

// number gives a numeric value unless it is one of DCGM's sentinels, which come with status OK.
func number(v *godcgm.FieldValue_v2) (float64, bool) {
	switch v.FieldType {
	case godcgm.DCGM_FT_INT64, godcgm.DCGM_FT_TIMESTAMP:
		n := v.Int64()
		// Some fields pass a 32-bit sentinel through. A counter is at these four values only in passing.
		is32 := n >= godcgm.DCGM_FT_INT32_BLANK && n <= godcgm.DCGM_FT_INT32_NOT_PERMISSIONED
		return float64(n), n < godcgm.DCGM_FT_INT64_BLANK && !is32
	case godcgm.DCGM_FT_DOUBLE:
		n := v.Float64()
		return n, math.Abs(n) < godcgm.DCGM_FT_FP64_BLANK // false for NaN too
	}
	return 0, false
}

// text gives a string value, or nothing for a sentinel.
func text(v *godcgm.FieldValue_v2) string {
	if v.Status != godcgm.DCGM_ST_OK || v.FieldType != godcgm.DCGM_FT_STRING || v.StringValue == nil || strings.HasPrefix(*v.StringValue, "<<<") {
		return ""
	}
	return strings.ToValidUTF8(*v.StringValue, "?")
}

// driverFailed tells the sentinel for an error from those for "not supported" and "no permission".
func driverFailed(v *godcgm.FieldValue_v2) bool {
	if v.FieldType == godcgm.DCGM_FT_DOUBLE {
		return v.Float64() == godcgm.DCGM_FT_FP64_BLANK
	}
	return v.Int64() == godcgm.DCGM_FT_INT64_BLANK
}

// latest passes on the newest sample of each of a watch's fields.
func (e *engine) latest(w *watch, take func(*godcgm.FieldValue_v2)) error {
	if e.historyOnly {
		return latestFromHistory(w, take)
	}
	if len(w.entities) == 0 {
		return nil // go-dcgm panics on an empty list
	}
	for fields := range slices.Chunk(w.fields, max(valuesPerCall/len(w.entities), 1)) {
		values, err := godcgm.EntitiesGetLatestValues(w.entities, fields, 0)
		if dcgmErr, ok := errors.AsType[*godcgm.Error](err); ok && int(dcgmErr.Code) == godcgm.DCGM_ST_FUNCTION_NOT_FOUND {
			e.historyOnly = true
			return latestFromHistory(w, take)
		}
		if err != nil {
			return fmt.Errorf("read the latest values: %w", err)
		}
		for i := range values {
			take(&values[i])
		}
	}
	return nil
}

// latestFromHistory looks back no further than it must, since another client
// may have the engine keep many samples.
func latestFromHistory(w *watch, take func(*godcgm.FieldValue_v2)) error {
	values, _, err := godcgm.GetValuesSince(w.group, w.handle, time.Now().Add(-w.maxAge))
	if err != nil {
		return fmt.Errorf("read recent values: %w", err)
	}
	// A series' samples come together, the oldest first.
	for i := range values {
		if i+1 == len(values) || values[i+1].FieldID != values[i].FieldID || values[i+1].EntityID != values[i].EntityID ||
			values[i+1].EntityGroupId != values[i].EntityGroupId {
			take(&values[i])
		}
	}
	return nil
}

// readSpreads sums up the samples of the plan's SpreadFields in a stretch of time, if one is given.
func (e *engine) readSpreads(readings map[uint]*gpu.Reading, since, until time.Time) error {
	for _, w := range e.spread {
		if until.IsZero() {
			break
		}
		if oldest := until.Add(-w.maxAge); since.Before(oldest) {
			since = oldest
		}
		samples, _, err := godcgm.GetValuesSince(w.group, w.handle, since)
		if err != nil {
			return fmt.Errorf("read the fast samples: %w", err)
		}
		for i := range samples {
			v := &samples[i]
			if value, ok := number(v); ok && v.Status == godcgm.DCGM_ST_OK && v.TS < until.UnixMicro() && readings[v.EntityID] != nil {
				reading, f := readings[v.EntityID], gpu.Field(v.FieldID)
				if reading.Spreads == nil {
					reading.Spreads = map[gpu.Field]gpu.Spread{}
				}
				reading.Spreads[f] = reading.Spreads[f].With(value)
			}
		}
	}
	return nil
}
