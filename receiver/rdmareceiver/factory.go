package rdmareceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcolgpu/otelcol-gpu/internal/lifecycle"
	"github.com/otelcolgpu/otelcol-gpu/receiver/rdmareceiver/internal/metadata"
)

var registry = lifecycle.Registry[*Config, *rdmaReceiver]{StopWithFirst: true}

// NewFactory returns the factory of the rdma receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(metadata.Type, createDefaultConfig,
		receiver.WithMetrics(createMetrics, metadata.MetricsStability),
		receiver.WithLogs(createLogs, metadata.LogsStability))
}

func createDefaultConfig() component.Config {
	return &Config{MetricsBuilderConfig: metadata.NewDefaultMetricsBuilderConfig(), CollectionInterval: 15 * time.Second, RootPath: "/"}
}

func share(set receiver.Settings, cfg component.Config, connect func(*rdmaReceiver)) (component.Component, error) {
	config := cfg.(*Config)
	shared, err := registry.Get(config, func() (*rdmaReceiver, error) { return newReceiver(set, config) })
	if err != nil {
		return nil, err
	}
	connect(shared.Value)
	return shared, nil
}

func createMetrics(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Metrics) (receiver.Metrics, error) {
	return share(set, cfg, func(r *rdmaReceiver) { r.nextMetrics = next })
}

func createLogs(_ context.Context, set receiver.Settings, cfg component.Config, next consumer.Logs) (receiver.Logs, error) {
	return share(set, cfg, func(r *rdmaReceiver) { r.nextLogs = next })
}
