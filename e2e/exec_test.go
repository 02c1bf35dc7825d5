package e2e

import (
	"context"
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestExecPassesEverythingThrough(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog")
	input := make([]byte, 1<<20)
	for i := range input {
		input[i] = byte(i ^ i>>8)
	}
	r := n.Try(string(input), "exec", a.name, "--", "sh", "-c", `cat; printf %s "$DATA_DIR" >&2; exit 42`)
	check.Equal(t, "the output is the input", r.Stdout == string(input), true)
	check.Equal(t, "standard error", r.Stderr, a.dataDir())
	check.Equal(t, "exit status", r.Status, 42)

	r = n.Try("", "exec", a.name, "--", "no-such-program")
	check.Equal(t, "it failed", r.Status > 0, true)
	check.Contains(t, r.Stderr, "no-such-program")
}

func TestExecOnAStoppedInstance(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.order("stop")
	check.Equal(t, "output", n.run("exec", a.name, "--", "printenv", "TORPOR_INSTANCE"), "blog\n")
	check.Equal(t, "phase", a.status().Phase, lifecycle.PhaseStopped)
	a.assertLife("start signal exit")
}

func TestExecKeepsItAwakeUntilItsClientIsKilled(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.deploy("blog", `sleep.idle = "100ms"`)
		a.awaitPhase(lifecycle.PhaseAsleep)
		client := n.Command(t.Context(), "exec", a.name, "--", testApp, "child")
		check.OK(t, client.Start())
		command := a.await("child", 1)
		a.awaitAwakeFor(lifecycle.AwakeExec)
		check.Contains(t, a.refusesSleep(), "exec")

		check.OK(t, client.Process.Kill())
		_ = client.Wait() // The error only reports the kill.
		eventually(t, "the command has ended", func() bool { return !alive(command.pid) })
		a.awaitPhase(lifecycle.PhaseAsleep)
	})
}

func TestExecReturnsWithItsInputOpen(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	input, open, err := os.Pipe()
	check.OK(t, err)
	defer func() { _, _ = input.Close(), open.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	client := n.Command(ctx, "exec", a.name, "--", "echo", "done")
	client.Stdin = input
	output, err := client.Output()
	check.OK(t, err)
	check.Equal(t, "output", string(output), "done\n")
}

func TestExecEndsWithItsClientThoughItsInputIsBackedUp(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	endless, err := os.Open("/dev/zero")
	check.OK(t, err)
	defer func() { _ = endless.Close() }()
	client := n.Command(t.Context(), "exec", a.name, "--", testApp, "child")
	client.Stdin = endless
	check.OK(t, client.Start())
	command := a.await("child", 1)
	check.OK(t, client.Process.Kill())
	_ = client.Wait() // The error only reports the kill.
	eventually(t, "the command has ended", func() bool { return !alive(command.pid) })
}
