package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check.OK(t, err)
	return string(content)
}

func TestBackupOfARunningNodeBringsItBackOnAnEmptyDisk(t *testing.T) {
	t.Parallel()
	asEachUser(t, func(t *testing.T, n *node) {
		n.start()
		a := n.app("blog", `build = "mkdir deep && echo built > deep/file && ln -s /etc/passwd link"`, sweep(rarely, `path = "/tick"`))
		n.run("env", "set", "blog", "KEY=secret")
		a.deploy()
		acme := a.add("acme", "--add-host", "acme.test")
		n.run("token", "create", "ci")
		n.downed("broken")
		settling := n.deploy("shop", `deploy.settle = "0s"`)
		settling.configure(`deploy.settle = "1h"`)
		settling.deploy("--detach")
		settling.awaitServing(2)
		backup, token := n.run("backup", "-"), a.variable("TORPOR_TOKEN")
		n.stop()

		check.OK(t, fstree.Remove(filepath.Join(n.State(), "private")))
		n.Client = "" // The node's user must own what is restored.
		check.Contains(t, n.Try(backup, "restore", "-").Stderr, "--over-data")
		check.OK(t, fstree.Remove(filepath.Join(n.State(), "apps")))
		for _, damaged := range []string{"", "text", backup[:len(backup)/2], backup[:len(backup)-1], packed(t, a.dir)} {
			check.Contains(t, n.Try(damaged, "restore", "-").Stderr, "not a whole backup")
		}
		check.Contains(t, n.Try(backup, "restore", "-").Stdout, "5 releases")
		check.Contains(t, n.Try(backup, "restore", "-").Stderr, "replaces nothing")

		n.start()
		served(t, n.get("acme.test"))
		for _, lost := range []string{"blog", "shop"} { // The backup has none of their data.
			check.Contains(t, n.exits(1, "wake", lost), "torpor data reset "+lost)
			n.run("data", "reset", lost)
		}
		check.Equal(t, "secrets", []string{acme.variable("KEY"), a.variable("TORPOR_TOKEN")}, []string{"secret", token})
		a.does("read", "deep/file")
		check.Equal(t, "timers", len(a.timers()), 1)
		check.Contains(t, n.run("token", "ls"), "ci")
		answered(t, n.get("broken.localhost"), http.StatusServiceUnavailable, "down")
		settling.assertServes("v2")
		check.Lacks(t, a.history()+settling.history(), "crash")
		a.deploy()
	})
}

func TestBackupFileIsPrivateAndOnlyReplacedByAWholeOne(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	file := filepath.Join(n.Dir, "node.tar.gz")
	n.run("backup", file)
	info, err := os.Stat(file)
	check.OK(t, err)
	check.Equal(t, "mode", info.Mode(), 0o600)
	whole := readFile(t, file)

	check.OK(t, os.Rename(n.private("root.pub"), n.private("aside")))
	check.Contains(t, n.exits(1, "backup", file), "root.pub")
	check.OK(t, os.Rename(n.private("aside"), n.private("root.pub")))
	check.Equal(t, "the earlier backup is as it was", readFile(t, file) == whole, true)
	drafts, _ := filepath.Glob(file + ".*")
	check.Equal(t, "drafts", drafts, nil)
}

func TestRotationRestartsNothingAndLeavesNoUseForTheOldKeys(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	n.run("env", "set", "blog", "KEY=live")
	n.run("env", "set", "blog", "NEXT=staged", "--stage")
	n.run("token", "create", "ci")
	old := readFile(t, n.private("root.pub"))
	token := a.variable("TORPOR_TOKEN")
	pid := a.visit("/").pid()
	oldKeys := check.Decode[struct{ Sealing string }](t, readFile(t, n.private("keys.json")))

	n.run("keys", "rotate")
	check.Contains(t, readFile(t, n.private("root.pub")), old)
	check.Lacks(t, readFile(t, n.private("keys.json")), oldKeys.Sealing)
	n.run("keys", "rotate", "--distrust")
	check.Lacks(t, readFile(t, n.private("root.pub")), old)
	check.Equal(t, "process", a.visit("/").pid(), pid)
	check.Contains(t, n.exits(1, "keys", "rotate-instance-tokens"), "already running")

	n.kill()
	check.Contains(t, n.exits(1, "keys", "rotate-instance-tokens"), "left apps running")
	n.start()
	n.stop()
	n.run("keys", "rotate-instance-tokens")
	n.start()
	check.Equal(t, "same token", a.variable("TORPOR_TOKEN") == token, false)
	a.deploy()
	a.assertSees(map[string]string{"KEY": "live", "NEXT": "staged"})
	check.Contains(t, n.run("token", "ls"), "ci")
	check.Lacks(t, n.Output(), "ignored")
}
