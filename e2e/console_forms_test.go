package e2e

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.click(selector)
	check.OK(b.t, b.Type(text))
}

func TestOwnerEditsSecretsAndHostsAndRestoresASnapshot(t *testing.T) {
	t.Parallel()
	n := startConsoleNode(t)
	a := n.bearer("ci").checkout("blog")
	a.commit(markup + strings.Repeat("long", 30))
	a.push("main")
	b := n.openConsole()
	b.signIn(n.run("console"))
	b.await("#row-blog", "awake")
	b.open("/apps/blog")
	b.await("#commit-v1", markup)
	b.assertLooksRight()
	visit := func(link string) {
		b.open("/apps/blog/instances/-")
		b.click(link)
	}

	visit("#to-secrets")
	b.fill("#key", "TLS_KEY")
	b.fill("#value", "two\rlines")
	b.click("#set-secret button")
	b.await("#outcome", "Set TLS_KEY")
	check.Equal(t, "secrets", n.run("env", "ls", "blog", "--reveal"), `TLS_KEY="two\nlines"`+"\n")
	b.click("#secret-TLS_KEY summary")
	b.assertLooksRight()
	b.click("#secret-TLS_KEY button")
	b.await("#outcome", "Removed TLS_KEY")

	visit("#to-hosts")
	b.fill("#host", "news.test")
	b.click("#add-host button")
	b.await("#host-1", "news.test")
	b.assertLooksRight()
	served(t, n.get("news.test"))

	note := check.Write(t, a.dataDir(), "note", "first")
	visit("#to-snapshots")
	b.click("#take-snapshot button")
	b.await("#outcome", "Took the snapshot")
	check.Write(t, a.dataDir(), "note", "second")
	b.click("#snapshots summary")
	b.assertLooksRight()
	b.click("#snapshots details button")
	b.await("#outcome", "Restored the snapshot")
	check.Equal(t, "the data", readFile(t, note), "first")
}
