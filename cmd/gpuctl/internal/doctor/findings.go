package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
	"github.com/otelcolgpu/otelcol-gpu/internal/node"
	"github.com/otelcolgpu/otelcol-gpu/internal/rdma"
)

// report is made of whatever has been learned so far.
func (e *exam) report() Report {
	gpus := e.gpus.testify()
	identity := gpus.points.Last().Attrs
	r := Report{Result: OK, Cluster: identity[gpu.KeyCluster], Node: cmp.Or(identity[gpu.KeyNode], node.Name()), GPUs: e.listGPUs(gpus)}

	if facts := e.driver.Load(); facts != nil {
		r.Checks = facts.check(slices.Max(append(gpus.points.Where(gpu.MetricInfo).Attr("hw.driver_version"), "")))
	} else {
		r.Checks = []Check{{"driver", Fail, fmt.Sprintf("Its files under root_path have not answered in %v. See whether nvidia-smi does.", e.timeout)}}
	}
	source, _ := e.checkSource(gpus)
	r.Checks = slices.Concat(r.Checks, source, gpus.problems("engine", "DCGM", "NVML", kernelLogPart),
		[]Check{e.checkKernelLog(gpus)}, e.checkSchedulers(gpus), e.checkRDMA())

	for _, c := range r.Checks {
		r.Result = r.Result.orWorse(c.Result)
	}
	for _, g := range r.GPUs {
		r.Result = r.Result.orWorse(results[g.State])
	}
	return r
}

func (e *exam) listGPUs(t testimony) []GPU {
	gpus := []GPU{}
	_, up := t.source()
	for _, status := range t.points.Where(gpu.MetricStatus, gpu.KeyMIGInstance, "") {
		if status.Value != 1 {
			continue
		}
		uuid := status.Attrs[gpu.KeyUUID]
		points := t.points.Where("", gpu.KeyUUID, uuid)
		info, since := points.Where(gpu.MetricInfo, gpu.KeyMIGInstance, "").Last().Attrs, points.Where(gpu.MetricStatusSince).Last().Attrs
		g := GPU{
			UUID: uuid, Model: info["hw.model"], Address: info[gpu.KeyPCIAddress], State: status.Attrs["hw.state"],
			Reason: since["gpu.status.reason"], Action: since["gpu.action"], JobID: info[gpu.KeyJobID], Holders: []Holder{},
		}
		g.Index, _ = strconv.Atoi(status.Attrs[gpu.KeyIndex]) // it is an integer attribute
		if results[g.State] != OK {
			g.Explanation = t.changes[uuid]
		} else if !up {
			g.State = "unknown"
		}
		if info[gpu.KeyNode] == "" { // gpu_job has not seen it, so it need not be idle
			g.JobID = gpu.JobUnknown
		}
		for _, point := range points.Where("gpu.job.info") {
			g.Holders = append(g.Holders, e.holder(point))
		}
		gpus = append(gpus, g)
	}
	slices.SortStableFunc(gpus, func(a, b GPU) int { return cmp.Compare(a.Index, b.Index) })
	return gpus
}

func (e *exam) checkRDMA() (checks []Check) {
	const name = "rdma"
	if e.config.rdma == nil {
		return []Check{{name, Skip, "The config has no rdma receiver."}}
	}
	t := e.nics.testify()
	for _, status := range t.points.Where(gpu.MetricStatus) {
		id := status.Attrs[gpu.KeyHardwareID]
		result, points := results[status.Attrs["hw.state"]], t.points.Where("", gpu.KeyHardwareID, id)
		port := status.Attrs["rdma.device"] + " port " + status.Attrs["rdma.port"]
		switch state := rdma.PortState(points.Where("rdma.port.state").Last().Value); {
		case status.Value != 1:
		case result != OK:
			checks = append(checks, Check{name, result, t.changes[id]})
		case state.Up():
			checks = append(checks, Check{name, OK, fmt.Sprintf("%s is up: %s at %g Gb/s.", port,
				points.Where("rdma.port.info").Last().Attrs["rdma.link_layer"], points.Where("hw.network.bandwidth.limit").Last().Value*8/1e9)})
		case state == rdma.PortDown:
			checks = append(checks, Check{name, Skip, port + " is down. If it should be in use, check its cable and the switch's port."})
		case state != 0:
			checks = append(checks, Check{name, Warn, port + " has a link that no subnet manager has activated. Start one, or check that it reaches this port."})
		}
	}
	checks = append(checks, t.problems(name)...)
	switch count := e.nicCount.Load(); {
	case len(checks) > 0:
		return checks
	case count == nil:
		return []Check{{name, Fail, fmt.Sprintf("Sysfs has not answered in %v. Check root_path.", e.timeout)}}
	case *count > 0:
		return []Check{{name, Skip, "Every port is excluded in the config."}}
	default:
		return []Check{{name, Skip, "There is no InfiniBand or RoCE NIC."}}
	}
}
