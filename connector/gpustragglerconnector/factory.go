// Package gpustragglerconnector is the gpu_straggler connector.
package gpustragglerconnector

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
)

// NewFactory returns the factory of the gpu_straggler connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(component.MustNewType("gpu_straggler"), func() component.Config { return &struct{}{} })
}
