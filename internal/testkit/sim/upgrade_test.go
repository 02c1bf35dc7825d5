package sim

import (
	"slices"
	"testing/synctest"
	"time"
)

// canHandOver reports whether an upgrade could go ahead now: no command is under
// way, the journal can be written, and no spawn is in progress.
func (n *node) canHandOver() bool {
	landing := func(l *launch) bool {
		return l.permitted && (!l.prepared || l.process != nil && !slices.Contains(n.processes, l.process))
	}
	return n.takesCommands() && n.calls == 0 && !n.disk.troubledSince(time.Now()) && !n.journal.refused && !slices.ContainsFunc(n.launcher.launches, landing)
}

// upgrade replaces the node's process. Its requests end with it, as the relay is not simulated.
func (n *node) upgrade() {
	n.logf("node: hands over")
	n.reached["upgrade"]++
	handoff := n.sup.HandOver()
	synctest.Wait()
	for _, e := range n.journal.queue {
		n.disk.write(e)
	}
	n.journal.written += len(n.journal.queue)
	for _, i := range n.oracle.present() {
		if a := i.attempt; a != nil {
			a.handedOver = !slices.ContainsFunc(n.launcher.launches, func(l *launch) bool { return a.owns(l.Label) && l.permitted })
		}
	}
	n.exit()
	handoff.InFlight = nil
	n.world.after(n.upTo(10*time.Millisecond, time.Second), func() { n.startNodeWith(handoff) })
}
