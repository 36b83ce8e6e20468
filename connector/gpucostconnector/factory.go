// Package gpucostconnector is the gpu_cost connector.
package gpucostconnector

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
)

// NewFactory returns the factory of the gpu_cost connector.
func NewFactory() connector.Factory {
	return connector.NewFactory(component.MustNewType("gpu_cost"), func() component.Config { return &struct{}{} })
}
