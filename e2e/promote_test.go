package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestInterruptingADeployEndsOnlyTheWatch(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("unready@v2")
	deploy := a.watchDeploy()
	deploy.awaitLine("blog: starting v2 beside v1")
	check.OK(t, deploy.cmd.Process.Signal(os.Interrupt))
	check.Equal(t, "exit status", deploy.wait(), 1)
	check.Contains(t, deploy.printed(), "stopped watching", "goes on")

	a.turnOff("unready@v2")
	a.awaitGood(2)
	check.Equal(t, "starts", a.story("start"), "start v1, start v2")
}

// pendingAtTimeout promotes a release that cannot finish, and returns what the watch says is pending
// when its time is up. It lengthens the watch only if the time was up before the node's first answer.
func (n *node) pendingAtTimeout(appName, release string) string {
	n.t.Helper()
	for _, timeout := range []string{"300ms", "3s", "30s"} {
		said := n.exits(1, "promote", appName, release, "--timeout", timeout)
		_, pending, timedOut := strings.Cut(said, "stopped watching after "+timeout)
		if !timedOut {
			n.t.Fatalf("the watch did not time out:\n%s", said)
		}
		if !strings.Contains(pending, "no answer came") {
			return pending
		}
	}
	n.t.Fatal("the node never answered the watch")
	return ""
}
