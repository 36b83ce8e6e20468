//go:generate mdatagen metadata.yaml

// Package gpuquarantineconnector takes nodes with failed GPUs out of service on Kubernetes or Slurm, and gives them back.
package gpuquarantineconnector
