package instances_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// entries counts what the app has in the directories of its data, its releases and its views.
func entries(a *fakenode.App) (counts [3]int) {
	for n, dir := range []string{"data", "releases", "views"} {
		left, _ := filepath.Glob(filepath.Join(a.Node.State(), "apps", a.Name, dir, "*")) // The pattern is valid.
		counts[n] = len(left)
	}
	return counts
}

// assertOnlyProductionRemains checks that an app's previews have left nothing but events.
func assertOnlyProductionRemains(t *testing.T, a *fakenode.App) {
	t.Helper()
	check.Equal(t, "entries in data, releases and views", entries(a), [3]int{1, 1, 1})
	check.Equal(t, "instances", a.Node.Instances(), []name.Instance{name.Instance(a.Name)})
	check.Equal(t, "releases", a.Releases(), []string{"v1"})
	check.Equal(t, "channels", len(check.Decode[[]types.Channel](t, a.Node.Run("channel", "ls", a.Name, "--json"))), 1)
}

func TestPreviewGoesWhenItsTimeEndsUnlessRenewed(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.KeepsFiles)
		_, first := a.Preview("pr", "--ttl", "1h")
		preview, renewed := a.Preview("pr")
		check.Equal(t, "the renewal", renewed.ExpiresAt.Sub(*first.ExpiresAt).Round(time.Minute), 7*24*time.Hour-time.Hour)
		check.Equal(t, "its end", preview.Status().ExpiresAt, renewed.ExpiresAt)
		time.Sleep(2 * time.Hour)
		preview.AssertServes("v3")

		a.Deploy("--preview", "pr", "--ttl", "1s", "--detach")
		n.Kill()
		n.Start()
		fakenode.Eventually(t, "only production has files", func() bool { return entries(a) == [3]int{1, 1, 1} })
		assertOnlyProductionRemains(t, a)
		check.Equal(t, "the next release", a.Ship(), "v5")
	})
}

func TestPreviewThatIsRemovedInAnyPhaseLeavesNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.KeepsFiles, fakenode.Migrating, `deploy.drain = "0s"`, `schedule = [{ name = "sweep", every = "1h", path = "/tick" }]`)
		server := a.Visit("/").PID()
		for _, phase := range []lifecycle.Phase{lifecycle.PhaseAwake, lifecycle.PhaseAsleep, lifecycle.PhaseWaking, lifecycle.PhaseStopped, lifecycle.PhaseDown} {
			preview, _ := a.Preview(string(phase))
			n.Run("env", "set", preview.Name, "OWN=1")
			switch phase {
			case lifecycle.PhaseAsleep:
				preview.Order("sleep")
			case lifecycle.PhaseStopped:
				preview.Order("stop")
			case lifecycle.PhaseWaking:
				a.TurnOn(preview.Own("unready"))
				a.Deploy("--preview", string(phase), "--detach")
			case lifecycle.PhaseDown:
				a.TurnOn(preview.Own("fail"))
				a.FailsToDeploy("--preview", string(phase))
			default:
			}
			preview.AwaitPhase(phase)
			n.Run("rm", preview.Name)
			assertOnlyProductionRemains(t, a)
			check.Equal(t, "processes", n.PIDs(), []int{server})
			check.Equal(t, "its host", preview.Get("/").Reason(), "unknown-host")
		}
		again, _ := a.Preview("awake")
		check.Equal(t, "an earlier namesake's secret", again.Variable("OWN"), "")
	})
}

func TestPreviewThatIsRemovedDuringItsBuildIsNeverMade(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.KeepsFiles)
		a.Configure(`build = "make"`)
		a.TurnOn("build-hold")
		deploy := a.BeginDeploy("--preview", "pr")
		deploy.AwaitLine("| building")
		n.Run("rm", "blog/pr")
		deploy.AwaitLine("the preview blog/pr was removed while it was being deployed")
		check.Equal(t, "exit status", deploy.Wait().Status, 1)
		assertOnlyProductionRemains(t, a)
	})
}

func TestPreviewIsNeverTakenForATenant(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Preview("pr")
		check.Contains(t, n.Exits(1, "instance", "add", "blog/pr"), "is a preview")
		check.Contains(t, n.Exits(1, "instance", "import", "blog", check.Write(t, t.TempDir(), "list.csv", "name\npr\n")), "is a preview")
	})
}

func TestChainOfDependenciesGoesWithAPreviewThatExpires(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Database("db")
		n.Deploy("api", "public = false", fakenode.NeedsDB)
		web := n.Deploy("web", `needs = ["api"]`)
		web.Preview("pr")
		check.Equal(t, "instances", len(n.Instances()), 6)
		web.Deploy("--preview", "pr", "--ttl", "1s", "--detach")
		fakenode.Eventually(t, "only production remains", func() bool { return len(n.Instances()) == 3 })
	})
}

func TestAppThatWasOnlyAPreviewGoesWithIt(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		preview, _ := n.App("blog", fakenode.KeepsFiles, `build = "make"`).Preview("pr")
		n.Run("rm", preview.Name)
		check.Contains(t, n.Exits(1, "releases", "blog"), "no app")
		fakenode.Eventually(t, "its directory has gone", func() bool { return !check.Exists(filepath.Join(n.State(), "apps", "blog")) })
	})
}
