package fleet

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.yaml.in/yaml/v3"
)

// declared is a component's metadata.yaml.
type declared struct {
	Attributes map[string]struct {
		Name        string `yaml:"name_override"`
		Type        string
		Enum        []string
		Requirement string `yaml:"requirement_level"`
	}
	Metrics map[string]struct {
		Enabled    bool
		Unit       string
		Gauge, Sum *struct {
			ValueType string `yaml:"value_type"`
			Monotonic bool
		}
		Attributes []string
	}
}

// The gpu_job processor's series have no metadata. An end-to-end test compares them with a real agent's.
func TestItSendsWhatTheReceiversDeclare(t *testing.T) {
	plan := oneJob(2, time.Minute)
	plan.Faults = []Fault{{Kind: LostGPU, Span: always}, {Kind: LinkDown, Node: 1, Span: always}}
	for scope, directory := range map[string]string{gpuScope: "dcgmreceiver", portScope: "rdmareceiver"} {
		text, err := os.ReadFile("../../../receiver/" + directory + "/metadata.yaml")
		require.NoError(t, err)
		var component declared
		require.NoError(t, yaml.Unmarshal(text, &component))

		sent := map[string]bool{}
		for report := range New(plan).Reports() {
			for _, sm := range report.Metrics.ResourceMetrics().At(0).ScopeMetrics().All() {
				for _, m := range sm.Metrics().All() {
					if sm.Scope().Name() == scope {
						sent[m.Name()] = true
						component.check(t, m)
					}
				}
			}
		}
		var enabled []string
		for name, m := range component.Metrics {
			if m.Enabled && !strings.HasPrefix(name, "gpu.sampled.") { // those need fast_sampling_interval
				enabled = append(enabled, name)
			}
		}
		assert.ElementsMatch(t, enabled, slices.Collect(maps.Keys(sent)), directory)
	}
}

func (d declared) check(t *testing.T, m pmetric.Metric) {
	want := d.Metrics[m.Name()]
	assert.Equal(t, want.Unit, m.Unit(), m.Name())
	data, points := want.Gauge, pmetric.NumberDataPointSlice{}
	if m.Type() == pmetric.MetricTypeSum {
		data, points = want.Sum, m.Sum().DataPoints()
	} else {
		points = m.Gauge().DataPoints()
	}
	require.NotNil(t, data, "the kind of %s", m.Name())
	assert.Equal(t, data.Monotonic, m.Type() == pmetric.MetricTypeSum && m.Sum().IsMonotonic(), m.Name())
	types := map[string]pcommon.ValueType{"string": pcommon.ValueTypeStr, "int": pcommon.ValueTypeInt}
	for _, point := range points.All() {
		assert.Equal(t, data.ValueType == "int", point.ValueType() == pmetric.NumberDataPointValueTypeInt, m.Name())
		allowed := []string{"cluster", "node", "job_id"}
		for _, id := range want.Attributes {
			attribute, key := d.Attributes[id], id
			if attribute.Name != "" {
				key = attribute.Name
			}
			allowed = append(allowed, key)
			value, ok := point.Attributes().Get(key)
			if !ok {
				assert.NotEqual(t, "required", attribute.Requirement, "%s of %s", key, m.Name())
				continue
			}
			assert.Equal(t, types[attribute.Type], value.Type(), "%s of %s", key, m.Name())
			if attribute.Enum != nil {
				assert.Contains(t, attribute.Enum, value.Str())
			}
		}
		for key := range point.Attributes().All() {
			assert.Contains(t, allowed, key, m.Name())
		}
	}
}
