//go:build !cgo

package main

import "log"

func main() { log.Fatal("gpucheck cannot load NVML: build it with CGO_ENABLED=1") }
