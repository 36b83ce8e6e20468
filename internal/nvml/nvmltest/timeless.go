//go:build cgo

package nvmltest

import (
	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// Timeless is a reading without its times and its empty maps, for comparing with another source's.
func Timeless(r gpu.Reading) gpu.Reading {
	r.Samples = timeless(r.Samples)
	instances := map[int]gpu.Samples{}
	for id, samples := range r.InstanceSamples {
		instances[id] = timeless(samples)
	}
	r.InstanceSamples = instances
	if r.Links != nil {
		links := gpu.Links{Up: r.Links.Up, Down: r.Links.Down}
		for _, link := range r.Links.Each {
			link.Samples = timeless(link.Samples)
			links.Each = append(links.Each, link)
		}
		r.Links = &links
	}
	return r
}

func timeless(samples gpu.Samples) gpu.Samples {
	out := gpu.Samples{}
	for field, sample := range samples {
		out[field] = gpu.Sample{Value: sample.Value, Text: sample.Text}
	}
	return out
}
