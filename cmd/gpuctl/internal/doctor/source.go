package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/otelcolgpu/otelcol-gpu/internal/dcgm"
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/nvml"
	"github.com/otelcolgpu/otelcol-gpu/receiver/dcgmreceiver"
)

// secondOpinion is what the agent does not ask: the versions of a DCGM that works, or NVML's view where it does not.
type secondOpinion struct {
	library, engine string
	versionsErr     error
	nvmlErr         error
}

func askSecondOpinion(ctx context.Context, config *dcgmreceiver.Config, source string, up bool) (o secondOpinion) {
	switch {
	case source != "dcgm":
	case up:
		// This shares the receiver's connection.
		engine, err := dcgm.Open(dcgm.Endpoint(config.Endpoint), gpu.Request{})
		if o.versionsErr = err; err == nil {
			defer engine.Close()
			o.library, o.engine, o.versionsErr = engine.Versions(ctx)
		}
	case config.Endpoint == "":
		// DCGM says only that it finds no GPU, even if the driver's library is of another version than its module.
		driver := nvml.Open(gpu.Request{Interval: interval})
		defer driver.Close()
		_, o.nvmlErr = driver.Read(ctx)
	}
	return o
}

// checkSource gives the checks of the library, the engine and their versions, and takes their failure out of the testimony.
func (e *exam) checkSource(t *testimony) []Check {
	source, up := t.source()
	failure, second := t.sourceFailure(), e.second.Load()
	delete(t.down, strings.ToUpper(source))
	engine := dcgm.Endpoint(e.config.dcgm.Endpoint)
	switch {
	case source == "" && len(t.down) > 0:
		return nil
	case source == "":
		return []Check{{"engine", Fail, fmt.Sprintf("Nothing has come from the GPUs in %v. See whether nvidia-smi answers, and whether root_path can be read.", e.timeout)}}
	case source == "nvml" && up:
		return []Check{{"library", OK, "NVML reads the GPUs."}, {"engine", Skip, "NVML needs none."}}
	case source == "nvml", strings.Contains(failure, dcgm.ErrNoLibrary.Error()):
		return []Check{{"library", Fail, failure}, {"engine", Skip, "It needs the library."}}
	case up:
		return []Check{{"library", OK, "DCGM reads the GPUs."}, {"engine", OK, fmt.Sprintf("Connected to %v.", engine)}, checkVersions(second)}
	}
	checks := []Check{{"engine", Fail, failure}}
	if second != nil && second.nvmlErr != nil && !errors.Is(second.nvmlErr, context.DeadlineExceeded) {
		checks = append([]Check{{"library", Fail, second.nvmlErr.Error()}}, checks...)
	}
	return checks
}

func checkVersions(o *secondOpinion) Check {
	switch {
	case o == nil, o.versionsErr == nil && o.library == "":
		return Check{"versions", Skip, "DCGM has not given them in time."}
	case o.versionsErr != nil:
		return Check{"versions", Warn, "DCGM does not give them: " + o.versionsErr.Error()}
	case semver.MajorMinor("v"+o.library) != semver.MajorMinor("v"+o.engine):
		return Check{"versions", Warn, fmt.Sprintf("libdcgm is %s and the engine is %s, so some fields and link states can be missing. "+
			"Install the same DCGM for both, and restart nv-hostengine.", o.library, o.engine)}
	default:
		return Check{"versions", OK, fmt.Sprintf("libdcgm is %s and the engine is %s.", o.library, o.engine)}
	}
}

// checkKernelLog takes the log's failure out of the testimony.
func (e *exam) checkKernelLog(t *testimony) Check {
	const name, part = "kernel_log", "The kernel log"
	config, failure := e.config.dcgm.KernelLog, t.down[part]
	delete(t.down, part)
	switch {
	case !config.Enabled:
		return Check{name, Skip, "It is turned off in the config."}
	case e.kernelLog.Load() != nil:
		return *e.kernelLog.Load()
	case failure != "":
		return Check{name, Warn, failure}
	case t.points.Where(gpu.MetricSourceUp, "gpu.source", name).Last().Value == 1:
		return Check{name, OK, config.Path + " can be read."}
	default:
		return Check{name, Warn, fmt.Sprintf("%s has not opened in %v. Check the file system that it is on.", config.Path, e.timeout)}
	}
}
