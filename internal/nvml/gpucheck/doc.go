// Command gpucheck compares the values of the NVML source, and of the DCGM source where DCGM is
// installed, with those of nvidia-smi. It is for a machine with real GPUs, and it only reads.
package main
