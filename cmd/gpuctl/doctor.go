package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelcolgpu/otelcol-gpu/cmd/gpuctl/internal/doctor"
)

// exitStatuses skips 1, which is any command's error, and 2, which is a crash.
var exitStatuses = map[doctor.Result]int{doctor.Warn: 3, doctor.Fail: 4}

func newDoctorCommand() *cobra.Command {
	var configs []string
	var asJSON bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check this node, and say how to fix what is wrong",
		Long: `Doctor checks the driver, the library, the engine, the kernel log, the schedulers
and RDMA, and then prints each GPU with its verdict and its job. Run it as the
agent's user. With no --config it reads DCGM_ENDPOINT, GPU_CLUSTER and
GPU_JOB_MAPPING_DIR, as the shipped configs do.

The exit status is 0 if all is well, 3 for a warning or a degraded device, 4 for
a failed check or device, and 1 if doctor could not run.`,
		Example: `  sudo gpuctl doctor
  sudo DCGM_ENDPOINT=localhost:5555 gpuctl doctor --json
  sudo gpuctl doctor --config configs/agent.yaml --config site.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if timeout < doctor.DefaultTimeout {
				return fmt.Errorf("--timeout must be at least %v, or a hang could not be told from a slow start", doctor.DefaultTimeout)
			}
			config, err := doctor.LoadConfig(command.Context(), configs)
			if err != nil {
				return err
			}
			report, err := doctor.Examine(command.Context(), config, timeout)
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(report)
			} else {
				err = report.Print(command.OutOrStdout())
			}
			if status := exitStatuses[report.Result]; err == nil && status != 0 {
				os.Exit(status)
			}
			return err
		},
	}
	command.Flags().StringArrayVar(&configs, "config", nil, "the agent's config, given as it is to the agent; may be repeated")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	command.Flags().DurationVar(&timeout, "timeout", doctor.DefaultTimeout, "how long to wait for what does not answer")
	return command
}
