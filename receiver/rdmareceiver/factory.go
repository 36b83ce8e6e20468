// Package rdmareceiver is the rdma receiver.
package rdmareceiver

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/receiver"
)

// NewFactory returns the factory of the rdma receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(component.MustNewType("rdma"), func() component.Config { return &struct{}{} })
}
