package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/otelcol"
	"go.yaml.in/yaml/v3"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

const root = "../.."

func read(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	require.NoError(t, err)
	return text
}

// A file in configs stands alone, and one in configs/overlays goes on top of agent.yaml.
func TestEveryShippedConfigLoads(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318")
	t.Setenv("STATE_DIRECTORY", t.TempDir())
	t.Setenv("K8S_NODE_NAME", "node1")
	whole, err := filepath.Glob(root + "/configs/*.yaml")
	require.NoError(t, err)
	overlays, err := filepath.Glob(root + "/configs/overlays/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, whole)

	for _, file := range slices.Concat(whole, overlays) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			uris := []string{file}
			if slices.Contains(overlays, file) {
				uris = []string{root + "/configs/agent.yaml", file}
			}
			collector, err := otelcol.NewCollector(otelcol.CollectorSettings{
				Factories: components,
				ConfigProviderSettings: otelcol.ConfigProviderSettings{ResolverSettings: confmap.ResolverSettings{
					URIs: uris, ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory()},
				}},
			})
			require.NoError(t, err)
			assert.NoError(t, collector.DryRun(t.Context()))
		})
	}
}

func types[F component.Factory](factories map[component.Type]F) (names []string) {
	for factory := range maps.Values(factories) {
		names = append(names, factory.Type().String()) // a deprecated alias has its factory's real name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func TestMetadataDescribesTheDistribution(t *testing.T) {
	var metadata struct {
		Name, Stability string
		JoinLabels      []string `yaml:"join_labels"`
		Components      map[string][]string
	}
	require.NoError(t, yaml.Unmarshal(read(t, "metadata.yaml"), &metadata))
	factories, err := components()
	require.NoError(t, err)

	assert.Contains(t, string(read(t, "builder-config.yaml")), "\n  name: "+metadata.Name+"\n")
	assert.Equal(t, []string{gpu.KeyCluster, gpu.KeyNode, gpu.KeyUUID, gpu.KeyJobID}, metadata.JoinLabels)
	assert.Equal(t, map[string][]string{
		"receivers": types(factories.Receivers), "processors": types(factories.Processors), "connectors": types(factories.Connectors),
		"exporters": types(factories.Exporters), "extensions": types(factories.Extensions),
	}, metadata.Components)
	assert.Equal(t, metadata.Stability, strings.ToLower(factories.Receivers[component.MustNewType("dcgm")].MetricsStability().String()))
	assert.Equal(t, metadata.Stability, strings.ToLower(factories.Processors[component.MustNewType("gpu_job")].MetricsStability().String()))
}

// ocb does not write our go.mod, so it is that file's versions that are built.
func TestTheManifestHasTheVersionsOfGoMod(t *testing.T) {
	goMod, checked := string(read(t, "go.mod")), 0
	for line := range strings.Lines(string(read(t, "builder-config.yaml"))) {
		if _, module, ok := strings.Cut(line, "- gomod: "); ok && !strings.Contains(module, "/otelcol-gpu ") {
			assert.Contains(t, goMod, "\t"+module)
			checked++
		}
	}
	assert.Positive(t, checked)
	assert.NotContains(t, goMod, "\nreplace", "go install refuses a module with replacements")
}
