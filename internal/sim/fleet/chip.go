package fleet

import "math"

// model is a product. Power is in watts, clocks in MHz, and bandwidth in bytes a second each way.
type model struct {
	name                  string
	limit, idle           float64
	topClock, memoryClock float64
	memoryBytes           float64
	links                 int
	laneBandwidth         float64
	// throttleAt is the temperature that the firmware holds by lowering the clock.
	throttleAt float64
}

var (
	h100 = model{"NVIDIA H100 80GB HBM3", 700, 70, 1980, 2619, 81559 << 20, 18, 3.9e9, 87}
	a100 = model{"NVIDIA A100-SXM4-80GB", 400, 55, 1410, 1593, 81920 << 20, 12, 1.97e9, 85}
)

const (
	linkBandwidth = 25e9
	fullWidth     = 16
	// Voltage rises with the clock, so power rises faster than it does.
	powerExponent = 2.4
	// Clocks are shares of the top one. The lowest is also the clock at idle.
	lowestClock = 0.175
	brakeClock  = 0.3
	// spinIntensity is what a collective draws while it polls for its peers.
	spinIntensity = 0.1
	// coolingTime is the time constant of a heat sink, in seconds.
	coolingTime = 40
)

// hold is why a chip's clock is below its top.
type hold int

const (
	unheld hold = iota
	byPowerCap
	byHeat
	byHeatInHardware
	byBrake
	bySetting
	holds
)

// condition is the state of a GPU's surroundings and links. The healthy one is model.sound.
type condition struct {
	limit float64
	// cooling multiplies the thermal resistance.
	cooling float64
	// ceiling is a locked clock. announced is whether the driver gives that as a reason.
	ceiling   float64
	announced bool
	// braked is the share of time for which the power brake is on.
	braked       float64
	width, links int
	// errorRate is of NVLink errors a second, each of which holds the links up for errorCost.
	errorRate float64
}

const errorCost = 100e-6

func (m *model) sound(limitShare float64) condition {
	return condition{limit: math.Round(m.limit * limitShare), cooling: 1, ceiling: 1, width: fullWidth, links: m.links}
}

// with adds a fault. d gives what varies from one interval to the next.
func (c condition) with(f *Fault, d dice) condition {
	s := f.Severity
	switch f.Kind {
	case Cooling:
		c.cooling = 1.4 + 2.6*s
	case PowerLimit:
		c.limit = math.Round(c.limit * (0.9 - 0.55*s))
	case PowerBrake:
		c.braked = min((0.05+1.1*s*s)*d.between(0.7, 1.3), 1)
	case LockedClock:
		c.ceiling, c.announced = 0.95-0.5*s, f.GPU%2 == 0
	case NarrowPCIe:
		c.width = 8 >> min(int(4*s), 3)
	case NVLinksDown:
		c.links -= 1 + int(s*0.8*float64(c.links-1))
	case NVLinkErrors:
		c.errorRate = math.Pow(10, 2+3*s) * d.between(0.7, 1.3)
	}
	return c
}

// chip is one piece of silicon, in its place in a chassis.
type chip struct {
	*model
	// appetite is its power at a given clock, as a multiple of the typical chip's.
	appetite float64
	// inlet is the air that it gets, and resistance the rise above that for each watt.
	inlet, resistance float64
	celsius           float64
}

func newChip(m *model, index int, air float64, d dice) chip {
	c := chip{model: m, appetite: d.around(0.04), resistance: 40 / m.limit * d.around(0.05)}
	c.inlet = air + 5*float64(index%2) // the back row breathes the front row's air
	c.celsius = c.inlet + c.resistance*m.idle
	return c
}

// leakage is the power with nothing running, which grows with heat.
func (c *chip) leakage(celsius float64) float64 { return c.idle * (1 + 0.012*(celsius-35)) }

// watts is the power for kernels of some intensity. At 1, the typical cold chip reaches the default limit.
func (c *chip) watts(intensity, clock float64) float64 {
	return c.leakage(c.celsius) + (c.limit-c.idle)*c.appetite*intensity*math.Pow(clock, powerExponent)
}

// clockFor is the clock at which the chip draws some power.
func (c *chip) clockFor(watts, intensity, celsius float64) float64 {
	spare := max(watts-c.leakage(celsius), 0)
	return max(math.Pow(spare/((c.limit-c.idle)*c.appetite*intensity), 1/powerExponent), lowestClock)
}

// governed is the clock that the firmware settles on. The power cap acts within
// milliseconds, so it binds only while intense kernels run. Heat builds up over many
// steps, so its ceiling depends on the duty, and stays while the GPU waits.
type governed struct {
	working, waiting     float64
	whileWorking, always hold
}

func (c *chip) govern(in condition, intensity, duty, celsius, hunting float64) governed {
	g := governed{waiting: in.ceiling}
	if in.announced {
		g.always = bySetting
	}
	if celsius >= c.throttleAt-1 {
		bearable := (c.throttleAt - c.inlet) / (c.resistance * in.cooling)
		clock := c.clockFor(bearable, duty*intensity+(1-duty)*spinIntensity, celsius) * hunting
		if clock < g.waiting {
			g.waiting, g.always = clock, byHeat
			if clock < 0.5 {
				g.always = byHeatInHardware
			}
		}
	}
	g.working, g.whileWorking = g.waiting, g.always
	if clock := c.clockFor(in.limit, intensity, celsius); clock < g.working {
		g.working, g.whileWorking = clock, byPowerCap
	}
	return g
}

// warm moves the temperature on by some seconds at a mean power.
func (c *chip) warm(in condition, watts, seconds float64) {
	settled := c.inlet + c.resistance*in.cooling*watts
	c.celsius = min(c.celsius+(settled-c.celsius)*(1-math.Exp(-seconds/coolingTime)), c.throttleAt+1)
}
