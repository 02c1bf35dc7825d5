package supervisor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestResetThatARemovalOvertakesFailsAndLeavesNoData(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		data := a.DataDir()
		a.TurnOn("linger")
		reset := n.Begin("data", "reset", "blog")
		a.Await("signal", 1)
		removal := n.Begin("rm", "blog", "--delete-data", "--yes")
		time.Sleep(time.Second)
		a.TurnOff("linger")

		check.Contains(t, reset.Wait().Stderr, "blog has been moved or removed meanwhile")
		check.Equal(t, "status of the removal", removal.Wait().Status, 0)
		check.Equal(t, "data exists", check.Exists(data), false)
	})
}

func TestRemovalWaitsForTheDataLockWhoseHolderCanThenReplaceNothing(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		data := a.DataDir()
		lock := a.LockData()
		removal := n.Begin("rm", "blog", "--delete-data", "--yes")
		time.Sleep(time.Second)
		check.Equal(t, "data exists while it is locked", check.Exists(data), true)

		err := lock.Replace(t.Context(), rollout.DataVersion{}, func() error { return nil })
		lock.Unlock()
		check.Contains(t, fmt.Sprint(err), "blog has been moved or removed meanwhile")
		check.Equal(t, "status of the removal", removal.Wait().Status, 0)
		check.Equal(t, "data exists", check.Exists(data), false)
	})
}

func TestRemovalThatHasWaitedLeavesAloneAnInstanceThatReusesTheData(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		blog := n.Sleeper("blog")
		acme := blog.Add("acme")
		acme.Visit("/")
		lock := acme.LockData()
		removal := n.Begin("rm", "blog/acme")
		time.Sleep(time.Second)
		blog.Add("acme", "--reuse-data")
		lock.Unlock()

		check.Equal(t, "status of the removal", removal.Wait().Status, 0)
		check.Equal(t, "facts in the journal", n.QuerySQL("journal.db", "SELECT count(*) FROM FACTS"), "2")
	})
}
