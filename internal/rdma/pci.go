package rdma

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/otelcolgpu/otelcol-gpu/internal/gpu"
)

const (
	maxLanes = 32
	// allOnesWidth is the width of a function that is gone, whose registers read as all ones.
	allOnesWidth = 63
)

func isPCI(dir string) bool {
	_, ok := gpu.ParsePCIAddress(filepath.Base(dir))
	return ok
}

func offBus(function string) bool {
	width, _ := readNumbered(function, "current_link_width")
	return width == allOnesWidth
}

func lanes(function, name string) int {
	if n, _ := readNumbered(function, name); n > 0 && n <= maxLanes {
		return n
	}
	return 0
}

// readPCIe looks at every link on the way to the CPU, since many NICs sit behind a
// switch, some behind one on their own card. In sysfs a function's directory is in
// that of the link's upper end. The next step up is inside the switch, and is no link.
func readPCIe(function string) PCIeLink {
	limiting := readLink(function)
	for lower := function; isPCI(lower); lower = filepath.Dir(filepath.Dir(lower)) {
		if link := readLink(lower); link.Width > 0 && link.Width < link.MaxWidth {
			limiting = link
			break
		}
	}
	speed, _ := readText(function, "current_link_speed")
	limiting.Speed = parseGiga(speed)
	return limiting
}

func readLink(lower string) PCIeLink {
	return PCIeLink{
		Address: filepath.Base(lower), Width: lanes(lower, "current_link_width"),
		MaxWidth: min(lanes(lower, "max_link_width"), lanes(filepath.Dir(lower), "max_link_width")),
	}
}

// Reassigned reports whether a NIC that is no longer listed was put to another
// use: given to a virtual machine, moved to a network namespace, or joined to a bond.
func (s Sysfs) Reassigned(d Device) bool {
	function := filepath.Join(s.Root, "sys/bus/pci/devices", d.PCI)
	if d.PCI == "" || offBus(function) {
		return false
	}
	driver, _ := os.Readlink(filepath.Join(function, "driver"))
	bonded, _ := filepath.Glob(filepath.Join(function, "net/*/bonding_slave"))
	// The directory infiniband lasts while the function has a device in any namespace.
	return strings.Contains(filepath.Base(driver), "vfio") || len(bonded) > 0 || exists(function, "infiniband")
}
