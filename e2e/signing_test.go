package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (n *node) stored(key string) string {
	n.t.Helper()
	return n.querySQL("catalog.db", fmt.Sprintf("SELECT value FROM entries WHERE key = '%s'", key))
}

func (n *node) store(key, value string) {
	n.t.Helper()
	n.execSQL("catalog.db", fmt.Sprintf("UPDATE entries SET value = x'%x' WHERE key = '%s'", value, key))
}

func TestRetryCannotBeUsedTwice(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	n.exits(1, "retry", "blog")
	first := n.stored("retry/blog")
	n.exits(1, "retry", "blog")
	n.stop()
	a.turnOff("fail@v2")
	n.store("retry/blog", first)
	n.start()
	a.assertDown(2)
	check.Contains(t, n.Output(), "ignored", "a later one has been seen")
	check.Equal(t, "starts", a.story("start"), "start v1, start v2, start v2, start v2")
}

func TestRetiredKeyStillVerifies(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	n.stop()
	retired, err := os.ReadFile(n.private("root.pub"))
	check.OK(t, err)
	private, public, err := keys.GenerateRoot()
	check.OK(t, err)
	check.OK(t, os.WriteFile(n.private("root.key"), private, 0o600))
	check.OK(t, os.WriteFile(n.private("root.pub"), public, 0o600))
	check.Contains(t, fmt.Sprint(n.Start()), "exit status 1", "root.pub")

	check.OK(t, os.WriteFile(n.private("root.pub"), append(public, retired...), 0o600))
	n.start()
	a.assertServes("v1")
	a.deploy()
	a.order("rollback")
	a.assertServes("v1")
	check.Lacks(t, n.Output(), "ignored")
}

func TestFailureBookOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	n.stop()
	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' + 1)`)
	check.Contains(t, fmt.Sprint(n.Start()), "exit status 1", "the rollout state of blog", "run a newer torpor")
	n.assertNothingRuns()

	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' - 1)`)
	n.start()
	a.assertDown(2)
}
