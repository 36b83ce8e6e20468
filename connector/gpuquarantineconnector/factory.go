// Package gpuquarantineconnector is the gpu_quarantine connector.
package gpuquarantineconnector

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
)

// NewFactory returns the factory of the gpu_quarantine connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(component.MustNewType("gpu_quarantine"), func() component.Config { return &struct{}{} })
}
