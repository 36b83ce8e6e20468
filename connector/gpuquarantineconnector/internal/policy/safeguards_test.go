package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAgentOnANodeWithNoGPUsRaisesNoCap(t *testing.T) {
	c := newCluster(t, 2)
	for i := 2; i < 500; i++ {
		c.nodes[name(i)] = Node{Name: name(i)}
		require.Empty(t, c.policy.Collected(Collection{Source: Source{"lab", name(i)}, Time: c.now, Boot: c.now}, c.now))
	}
	c.sync()
	c.set("n0", unlike(0))
	c.set("n1", unlike(1))
	assert.Equal(t, map[string]string{"n0": taken, "n1": "held max_out"}, c.act())

	for i := 2; i < 100; i++ {
		c.agent(name(i))
	}
	assert.Equal(t, taken, c.act()["n1"], "GPUs that only an agent knows of count, as under DRA")
}

func TestATakeCountsForAnHourWhateverBecomesOfItsRecord(t *testing.T) {
	for story, happen := range map[string]func(*cluster){
		"an autoscaler deletes the node": func(c *cluster) { delete(c.nodes, "n0"); c.sync() },
		"the record is erased":           func(c *cluster) { c.edit("n0", func(n *Node) { n.Record, n.Holder = Record{}, Nobody }) },
		"it is erased and put back": func(c *cluster) {
			before := c.nodes["n0"]
			c.edit("n0", func(n *Node) { n.Record = Record{} })
			c.edit("n0", func(n *Node) { *n = before })
		},
	} {
		t.Run(story, func(t *testing.T) {
			c := withNodeOut(t, func(s *Settings) { s.MaxPerHour = Limit{nodes: 2} })
			delete(c.agents, "n0")
			c.pass(2 * time.Minute)
			happen(c)
			c.set("n1", unlike(1))
			c.set("n2", unlike(2))
			assert.Subset(t, c.pass(57*time.Minute), map[string]string{"n1": taken, "n2": "held max_per_hour"})
			assert.Equal(t, taken, c.pass(2 * time.Minute)["n2"])
			c.sync()
			assert.Empty(t, c.policy.erased)
		})
	}
}

// Agents report at different moments, so whatever befalls them all is seen one node at a time.
func TestACommonFaultStaysHeld(t *testing.T) {
	const faulty = 40
	oneByOne := func(c *cluster, do func(node string)) {
		for i := range faulty {
			c.now = c.now.Add(collectionInterval / faulty)
			do(name(i))
			c.act()
		}
	}
	for story, happen := range map[string]func(*cluster){
		"as the nodes recover": func(c *cluster) {
			oneByOne(c, func(node string) { c.set(node, ok(0)) })
		},
		"as they fall silent, and are heard again": func(c *cluster) {
			oneByOne(c, c.collect)
			for range 20 {
				oneByOne(c, func(string) {})
			}
			oneByOne(c, c.collect)
		},
		"after a restart": func(c *cluster) {
			c.restart()
			oneByOne(c, c.collect)
		},
		"after so long a silence that they are forgotten": func(c *cluster) {
			c.now = c.now.Add(2 * time.Hour)
			c.sync()
			oneByOne(c, c.collect)
		},
	} {
		t.Run(story, func(t *testing.T) {
			c := newCluster(t, 100)
			for i := range faulty {
				c.set(name(i), lost(0))
			}
			c.pass(2 * time.Minute)
			require.Empty(t, c.out())
			happen(c)
			c.pass(2 * time.Minute)
			assert.Empty(t, c.out())
		})
	}
}

func TestOnlyAnOldFaultWaitsAfterARestart(t *testing.T) {
	for size, want := range map[int]string{100: "held starting", 2: taken} {
		c := newCluster(t, size, uncapped)
		c.set("n0", lost(0))
		c.now = c.now.Add(5 * time.Minute)
		c.restart()
		c.collect("n0")
		c.set("n1", lost(0))
		assert.Equal(t, map[string]string{"n0": want, "n1": taken}, c.act())
		c.pass(2 * collectionInterval)
		assert.Equal(t, []string{"n0", "n1"}, c.out())
	}
}

func TestAFaultAfterARecoveryIsNewWhateverItsTime(t *testing.T) {
	c := withNodeOut(t)
	c.set("n0", ok(0))
	require.Equal(t, released, c.pass(settle)["n0"])
	c.restart()
	c.agent("n0").Verdicts = []Verdict{lost(0), ok(1)} // as if gpu.status.since were turned off
	assert.Equal(t, taken, c.pass(collectionInterval)["n0"])
}

func TestAnEventGivesTheBootTime(t *testing.T) {
	for story, test := range map[string]struct {
		silence, upFor time.Duration
		want           string
	}{
		"a quick reboot":           {40 * time.Second, 10 * time.Second, "held boot_grace"},
		"a silence with no reboot": {3 * time.Minute, time.Hour, taken},
	} {
		t.Run(story, func(t *testing.T) {
			c := newCluster(t, 1)
			late := *c.agent("n0")
			late.Time = c.now.Add(time.Second)
			c.now = c.now.Add(test.silence)
			require.Empty(t, c.policy.Changed(Change{Source: late.Source, Verdict: lost(0), Time: c.now, Boot: c.now.Add(-test.upFor)}, c.now))
			c.policy.Collected(late, c.now)
			assert.Equal(t, test.want, c.act()["n0"])
		})
	}
}

func TestANodeThatWaitsForARebootIsNotReleased(t *testing.T) {
	c := withNodeOut(t)
	c.edit("n0", func(n *Node) { n.Rebooting = true })
	c.set("n0", ok(0))
	c.pass(settle)
	assert.Equal(t, []string{"n0"}, c.out())
	c.edit("n0", func(n *Node) { n.Rebooting = false })
	assert.Equal(t, released, c.act()["n0"])
}
