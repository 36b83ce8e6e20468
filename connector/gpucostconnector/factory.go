package gpucostconnector

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"

	"github.com/otelcolgpu/otelcol-gpu/connector/gpucostconnector/internal/metadata"
	"github.com/otelcolgpu/otelcol-gpu/internal/lifecycle"
)

var registry lifecycle.Registry[*Config, *bookkeeper]

// NewFactory returns the factory of the gpu_cost connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(metadata.Type, createDefaultConfig,
		connector.WithMetricsToMetrics(func(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Metrics) (connector.Metrics, error) {
			return newPair(set, cfg, func(b *bookkeeper) { b.nextMetrics, b.hasMetrics = next, true })
		}, metadata.MetricsToMetricsStability),
		connector.WithMetricsToLogs(func(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Logs) (connector.Metrics, error) {
			return newPair(set, cfg, func(b *bookkeeper) { b.nextLogs, b.hasMetrics = next, true })
		}, metadata.MetricsToLogsStability),
		connector.WithLogsToMetrics(func(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Metrics) (connector.Logs, error) {
			return newPair(set, cfg, func(b *bookkeeper) { b.nextMetrics, b.hasLogs = next, true })
		}, metadata.LogsToMetricsStability),
		connector.WithLogsToLogs(func(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Logs) (connector.Logs, error) {
			return newPair(set, cfg, func(b *bookkeeper) { b.nextLogs, b.hasLogs = next, true })
		}, metadata.LogsToLogsStability))
}

func createDefaultConfig() component.Config {
	return &Config{
		MetricsBuilderConfig: metadata.NewDefaultMetricsBuilderConfig(),
		Currency:             "USD", Electricity: ElectricityConfig{PUE: 1}, IdleThreshold: 0.05, EventDelay: 10 * time.Second,
	}
}

// pair is the connector for one pair of signals. Two pairs with the same input are
// given the same data, and two with the same output lead to the same pipelines. So
// the bookkeeper ignores what it has had, and keeps one consumer for each signal.
type pair struct {
	*bookkeeper
	shared *lifecycle.Handle[*bookkeeper]
}

func newPair(set connector.Settings, cfg component.Config, connect func(*bookkeeper)) (*pair, error) {
	config := cfg.(*Config)
	shared, err := registry.Get(config, func() (*bookkeeper, error) { return newBookkeeper(set, config) })
	if err != nil {
		return nil, err
	}
	shared.Value.unstarted++
	connect(shared.Value)
	return &pair{bookkeeper: shared.Value, shared: shared}, nil
}

// Start of the last pair begins the sending, since only then are all the pipelines downstream running.
func (p *pair) Start(ctx context.Context, host component.Host) error {
	if err := p.shared.Start(ctx, host); err != nil {
		return err
	}
	if p.unstarted--; p.unstarted == 0 {
		p.startSending()
	}
	return nil
}

// Shutdown of the first pair ends the sending. Input is taken, and stored, until that of the last.
func (p *pair) Shutdown(ctx context.Context) error {
	p.stopSending(ctx)
	return p.shared.Shutdown(ctx)
}

func (*pair) Capabilities() consumer.Capabilities { return consumer.Capabilities{} }
