package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestAppsUserHasANameInItsBuildAndItsLaunches(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startNode(t)
	const who = `echo "$(id -un) $USER $LOGNAME"`
	a := n.app("report", fmt.Sprintf("build = %q", who))
	check.Contains(t, n.Try("", "deploy", a.dir).Stderr, "torpor-report torpor-report torpor-report")
	n.run("env", "set", "report", "USER=own")
	check.Equal(t, "names", n.run("exec", "report", "--", "sh", "-c", who), "torpor-report own torpor-report\n")
}

func TestScriptThatWritesToDevStderrAndFailsLosesNoLine(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("boot", `command = "sh start.sh"`)
	check.Write(t, a.dir, "start.sh", "echo step one\necho step two >/dev/stderr\necho step three >/dev/stdout\nexit 3\n")
	n.exits(1, "deploy", a.dir)
	check.Contains(t, a.order("logs"), "step one", "step two", "step three")
}

func TestAppPrintsMoreThanAPipeHoldsWhileNoNodeRuns(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const worker = `until [ -e $SWITCHES/print ]; do sleep 0.02; done; seq 50000; : >$DATA_DIR/printed; exec sleep 600`
	a := n.deploy("wordy", fmt.Sprintf("worker = [{ name = 'w', command = %q }]", worker))
	printed := a.dataDir() + "/printed"
	eventually(t, "the worker runs", func() bool { return len(rig.ProcessesIn(n.Dir)) > 1 })
	n.kill()
	a.turnOn("print")
	eventually(t, "it has printed", func() bool { return check.Exists(printed) })
	n.start()
	eventually(t, "its last line is logged", func() bool { return strings.Contains(a.order("logs"), "w: 50000") })
}
