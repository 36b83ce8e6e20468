// Package nvml reads GPUs through the driver's own library, for machines that have no DCGM.
package nvml

import (
	"context"
	"errors"
	"time"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// ErrNoLibrary is wrapped by the error for a machine without NVML.
var ErrNoLibrary = errors.New("libnvidia-ml.so.1 not found")

// Source is one user's view of NVML. Read and XIDs may be called at the same time, but each from one goroutine only.
type Source struct{}

// Open returns a source, which loads the library when it is first read.
func Open(gpu.Request) *Source { return &Source{} }

// Want replaces the request. It does not wait for NVML.
func (*Source) Want(gpu.Request) {}

// Read returns the latest values of every GPU. The error names the cause and the cure.
func (*Source) Read(context.Context) (gpu.Snapshot, error) { return gpu.Snapshot{}, ErrNoLibrary }

// XIDs returns the XIDs that the driver has signalled from since on.
func (*Source) XIDs(context.Context, time.Time) (gpu.XIDBatch, error) {
	return gpu.XIDBatch{}, ErrNoLibrary
}

// Release lets go of the GPUs, until the next Read or XIDs.
func (*Source) Release(context.Context) error { return nil }

// Close gives the library up. It does not wait for NVML.
func (*Source) Close() {}
