package main

import (
	"context"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// downtime is how long a node that has been killed stays down. It is enough for another to take over.
const downtime = 45 * time.Second

// visit returns a command that visits the app through a node.
func visit(m *rig.Member) string {
	_, port, _ := net.SplitHostPort(m.Addr) // The node listens on it.
	return "curl visits.localhost:" + port
}

func (d *demo) explain() {
	n1 := d.cluster.Members[0]
	n2 := d.cluster.Members[1]
	n3 := d.cluster.Members[2]
	d.say("\nThe cluster is up. In another terminal, n1, n2 and n3 are torpor on each node:\n")
	d.say("  export PATH=%s:$PATH", d.path("bin"))
	for _, step := range [][2]string{
		{"n1 node ls", "the nodes"},
		{"n3 status visits", "where the app runs, and how far behind its copy is"},
		{visit(n1), "any node serves it"},
		{visit(n3), ""},
		{"n1 move visits n2", "its data goes along, unless it is there already"},
		{visit(n1), "the count goes on"},
		{fmt.Sprint("kill -9 ", n2.PID()), "lose n2"},
		{visit(n1), "within about 15 seconds another node has taken over"},
		{"n1 node ls", ""},
	} {
		if step[1] == "" {
			d.say("  %s", step[0])
		} else {
			d.say("  %-30s# %s", step[0], step[1])
		}
	}
	d.say("\nThe nodes are processes %d, %d and %d, and log to %s.", n1.PID(), n2.PID(), n3.PID(), d.path("n?", "serve.log"))
	d.say("One that is killed starts again after %s. Ctrl-C stops and removes everything.", downtime)
}

// revive starts each node that has been down for long enough, until ctx ends.
func (d *demo) revive(ctx context.Context) error {
	died := make(map[*rig.Member]time.Time)
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		for _, m := range d.cluster.Members {
			switch at, known := died[m]; {
			case !known && isDead(m):
				died[m] = time.Now()
				d.say("%s has gone.", m.Name)
			case known && time.Since(at) >= downtime:
				if err := restart(m); err != nil {
					return err
				}
				delete(died, m)
				d.say("%s is back, as process %d.", m.Name, m.PID())
			}
		}
	}
}

func isDead(m *rig.Member) bool { return !m.Running() || syscall.Kill(m.PID(), 0) != nil }

func restart(m *rig.Member) error {
	if m.Running() {
		m.Kill() // It only has to be waited for.
	}
	if err := m.Start(); err != nil {
		return fmt.Errorf("start %s again: %w", m.Name, err)
	}
	return nil
}
