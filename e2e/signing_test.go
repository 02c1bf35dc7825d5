package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/torpor-host/torpor/internal/store/keys"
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
	contains(t, n.Output(), "ignored", "a later one has been seen")
	equal(t, "starts", a.story("start"), "start v1, start v2, start v2, start v2")
}

func TestRetiredKeyStillVerifies(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	n.stop()
	retired, err := os.ReadFile(n.private("root.pub"))
	must(t, err)
	private, public, err := keys.GenerateRoot()
	must(t, err)
	must(t, os.WriteFile(n.private("root.key"), private, 0o600))
	must(t, os.WriteFile(n.private("root.pub"), public, 0o600))
	contains(t, fmt.Sprint(n.Start()), "exit status 1", "root.pub")

	must(t, os.WriteFile(n.private("root.pub"), append(public, retired...), 0o600))
	n.start()
	a.assertServes("v1")
	a.deploy()
	a.order("rollback")
	a.assertServes("v1")
	lacks(t, n.Output(), "ignored")
}

func TestFailureBookOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	n.stop()
	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' + 1)`)
	contains(t, fmt.Sprint(n.Start()), "exit status 1", "the rollout state of blog", "run a newer torpor")
	n.assertNothingRuns()

	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' - 1)`)
	n.start()
	a.assertDown(2)
}
