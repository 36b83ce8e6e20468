package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

// maxGPUs bounds the inventory, which includes addresses that map to no GPU.
const maxGPUs = 128

// Node is what is known of a node's GPUs. The zero value knows of none.
type Node struct {
	GPUs []*GPU `json:"gpus,omitempty"`
	// Switch is a fatal NVSwitch error, which counts against every GPU.
	Switch *finding `json:"switch,omitempty"`
	// ReloadedAt is the last time that the driver was loaded.
	ReloadedAt time.Time `json:"reloaded_at,omitzero"`
	// Disabled rules never apply.
	Disabled []Reason `json:"-"`
}

// GPU is the evidence on one GPU, or on a PCI address whose GPU is not known yet.
type GPU struct {
	Device  gpu.Device `json:"device"`
	Verdict Verdict    `json:"verdict"`
	// Sampled is set once a source has read it. Only then can it go missing.
	Sampled bool `json:"sampled,omitempty"`

	// Unproven keeps a GPU failed, after a reboot or a reload, until it has answered.
	Unproven bool `json:"unproven,omitempty"`

	// Faults are the driver's messages that still count, and Conditions the rules that hold.
	Faults     map[string]*finding `json:"faults,omitempty"`
	Conditions map[Reason]*finding `json:"conditions,omitempty"`
	// RecoveredAt is the time before which faults no longer count.
	RecoveredAt time.Time `json:"recovered_at,omitzero"`
	// ResetAt is the time before which samples no longer count either.
	ResetAt time.Time `json:"reset_at,omitzero"`
	// Witnesses are the last values of the fields that show a reset.
	Witnesses map[gpu.Field]gpu.Sample `json:"witnesses,omitempty"`

	WidestLink float64 `json:"widest_link,omitempty"`
	MostLinks  int     `json:"most_links,omitempty"`
	// Crashes has the time of each program's last application XID.
	Crashes map[string]time.Time `json:"crashes,omitempty"`

	// reading is the latest, or nil if the source did not list this GPU.
	reading *gpu.Reading
	timers  map[Reason]*timer
	rates   map[gpu.Field]*rate
}

// finding is one cause for a verdict.
type finding struct {
	Verdict
	Last time.Time `json:"last"`
	// Old marks a fault that was read long after it happened, and that the GPU may have got over unseen.
	Old bool `json:"old,omitempty"`
	// WentDark is set once the GPU has been seen not to answer.
	WentDark bool `json:"went_dark,omitempty"`
}

func (n *Node) add(d gpu.Device) *GPU {
	if len(n.GPUs) >= maxGPUs {
		return nil
	}
	g := &GPU{Device: d, Verdict: Verdict{State: OK}, RecoveredAt: n.ReloadedAt}
	n.GPUs = append(n.GPUs, g)
	return g
}

func (n *Node) find(match func(gpu.Device) bool) *GPU {
	if i := slices.IndexFunc(n.GPUs, func(g *GPU) bool { return match(g.Device) }); i >= 0 {
		return n.GPUs[i]
	}
	return nil
}

func (n *Node) lookUp(d gpu.Device) *GPU {
	return cmp.Or(
		n.find(func(known gpu.Device) bool { return d.PCI != "" && known.PCI == d.PCI }),
		n.find(func(known gpu.Device) bool { return d.UUID != "" && known.UUID == d.UUID }),
		n.find(func(known gpu.Device) bool {
			return d.PCI == "" && d.UUID == "" && d.Index != gpu.Unnumbered && known.Index == d.Index
		}))
}

// Identify completes what a source said of a GPU from the inventory, which keeps GPUs that have vanished.
func (n *Node) Identify(d gpu.Device) gpu.Device {
	if g := n.lookUp(d); g != nil && g.Device.UUID != "" {
		return g.Device
	}
	return d
}

// Knows reports whether a GPU is in the inventory.
func (n *Node) Knows(uuid string) bool {
	return uuid != "" && n.find(func(known gpu.Device) bool { return known.UUID == uuid }) != nil
}

// Learn adds a GPU to the inventory. If sampled, it comes from the source of
// metrics, whose word on it replaces any other.
func (n *Node) Learn(d gpu.Device, sampled bool) *GPU {
	if d.UUID == "" {
		return nil
	}
	g := n.find(func(known gpu.Device) bool { return known.UUID == d.UUID })
	if previous := n.find(func(known gpu.Device) bool { return d.PCI != "" && known.PCI == d.PCI && known.UUID != d.UUID }); previous != nil {
		// The slot had faults before its GPU had a name, or it had another GPU.
		if previous.Device.UUID == "" && g == nil {
			g = previous
		} else {
			n.GPUs = slices.DeleteFunc(n.GPUs, func(other *GPU) bool { return other == previous })
		}
	}
	if g == nil {
		g = n.add(d)
	}
	if g != nil && (sampled || !g.Sampled) {
		g.Device, g.Sampled = d, sampled
	}
	return g
}

// Ignore keeps only a GPU's identity, by which its faults are told from the others'. It can no longer go missing.
func (n *Node) Ignore(d gpu.Device) {
	if g := n.Learn(d, false); g != nil {
		*g = GPU{Device: d, Verdict: Verdict{State: OK}, RecoveredAt: g.RecoveredAt}
	}
}

// Reported lists the GPUs that have a verdict, by index. One that the source of
// metrics does not show, as in a container, is left out while nothing is wrong with it.
func (n *Node) Reported() []*GPU {
	anySampled := slices.ContainsFunc(n.GPUs, func(g *GPU) bool { return g.Sampled })
	gpus := slices.DeleteFunc(slices.Clone(n.GPUs), func(g *GPU) bool {
		return g.Device.UUID == "" || anySampled && !g.Sampled && g.Verdict.State == OK
	})
	slices.SortStableFunc(gpus, func(a, b *GPU) int { return a.Device.Index - b.Device.Index })
	return gpus
}

// forgetReplaced drops GPUs that are missing if as many new ones have appeared, as on a cloud machine that has moved.
func (n *Node) forgetReplaced(newcomers int) {
	absent := func(g *GPU) bool { return g.Sampled && g.reading == nil }
	if rest := slices.DeleteFunc(slices.Clone(n.GPUs), absent); len(n.GPUs)-len(rest) <= newcomers {
		n.GPUs = rest
	}
}
