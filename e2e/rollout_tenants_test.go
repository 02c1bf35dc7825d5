package e2e

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestTenantsOnTwoNodesAreRehearsedMigratedAndRolledBackOneByOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	here, there := c.nodes[0], c.addWorker()
	settings := []string{replicated, parksSoon}
	l := here.ledger("crm", settings...)
	acme := ledger{l.add("acme")}
	for n, each := range []ledger{l, acme} {
		each.moveTo(c.nodes[n])
		each.store(n + 1)
	}
	acme.order("sleep")
	acme.awaitPhase(lifecycle.PhaseParked)

	l.configure(append(settings, negating())...)
	check.Contains(t, here.run("deploy", l.dir, "--rehearse"), "passed on 2 of 2 instances")
	check.Equal(t, "phase after the rehearsal", acme.status().Phase, lifecycle.PhaseParked)
	l.assertHas("1", "")

	check.Contains(t, here.run("promote", "crm", "v2", "--eager"), "settled on 2")
	acme.awaitPhase(lifecycle.PhaseParked)
	l.store(3)
	check.Contains(t, here.run("rollback", acme.name, "--restore-data"), "crm/acme runs v1")
	acme.moveTo(here)
	acme.assertHas("2", "")
	check.Equal(t, "release after a move", acme.status().Serving, 1)
	l.assertHas("-1 3", "")

	acme.moveTo(there)
	acme.order("retry")
	acme.assertHas("-2", "")
	here.run("rollback", "crm", "--restore-data")
	l.assertHas("1", "")
	acme.assertHas("2", "")
}

func TestToleranceIsForTheWholeCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	here, there := c.nodes[0], c.addWorker()
	own := here.ledger("crm", replicated)
	own.moveTo(here)
	own.store(1)
	first, second, third := own.add("a"), own.add("b"), own.add("c")
	for _, tenant := range []*app{second, third} {
		tenant.moveTo(there)
		ledger{tenant}.store(1)
		tenant.awaitGood(1)
		tenant.order("sleep")
	}
	first.moveTo(here)

	// A quarter of the four instances is one, though a quarter of either node's two is none.
	own.configure(replicated, `deploy.tolerate = "25%"`, `deploy.migrate = "test $TORPOR_INSTANCE = crm -o $TORPOR_INSTANCE = crm/c"`)
	own.deploy()
	here.Try("", "wake", first.name)
	check.Equal(t, "halts after one failure", len(first.eventsOf(lifecycle.Halted)), 0)
	check.Contains(t, here.exits(1, "promote", "crm", "v2", "--eager"), "crm/b: v2 did not start", "The rollout is halted")
	check.Equal(t, "halts after one failure on each node", len(second.eventsOf(lifecycle.Halted)), 1)
	here.run("wake", third.name)
	check.Equal(t, "release of the tenant that was next", third.status().Serving, 1)
}

func TestRehearsalGetsACopyOfTheDataAndNoNetwork(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	// The migration prints what it finds, spoils the data and fails, so that its output is shown.
	const migrate = `deploy.migrate = "/bin/cat $DATA_DIR/note /proc/net/dev; echo spoilt > $DATA_DIR/note; exit 3"`
	for _, write := range []func(settings ...string) *app{
		func(settings ...string) *app { return n.container("boxed", settings...) },
		func(settings ...string) *app { return n.app("plain", append(settings, `data.keep = ["db"]`)...) },
	} {
		a := write()
		a.deploy()
		n.run("exec", a.name, "--", "/bin/sh", "-c", "echo precious > $DATA_DIR/note")
		write(migrate)
		said := n.Try("", "deploy", a.dir, "--rehearse").Stdout
		check.Contains(t, said, "exited with status 3", "precious", "lo:")
		check.Lacks(t, said, "eth0")
		check.Lacks(t, said, "docker0")
		check.Equal(t, "the real data", n.run("exec", a.name, "--", "/bin/sh", "-c", "/bin/cat $DATA_DIR/note"), "precious\n")
	}
	check.Equal(t, "containers", len(n.states()), 1)
}
