package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestOldReleaseServesThroughASlowBuildAndAFailedOne(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	visitors := a.startPosting(1)

	a.configure(`build = "echo no compiler; exit 7"`)
	check.Contains(t, n.exits(1, "deploy", a.dir), "no compiler", "the build failed", "status 7")
	check.Equal(t, "releases", a.releases(), []string{"v1"})

	a.turnOn("hold")
	check.OK(t, os.Chmod(a.switches, 0o777))
	a.configure(`build = "touch $SWITCHES/building; while [ -e $SWITCHES/hold ]; do sleep 0.05; done; echo built > artefact"`)
	deploy := n.begin("deploy", a.dir)
	eventually(t, "the build runs", func() bool { return check.Exists(filepath.Join(a.switches, "building")) })
	visitors.awaitServed()
	a.assertLife("start")
	a.turnOff("hold")
	check.Equal(t, "exit status", deploy().Status, 0)

	a.assertDeliveredOnce(visitors.stop())
	a.assertServes("v2")
	check.Equal(t, "reading the build's file", a.attempt("read", "artefact"), "done")
}

func TestBuildThatTakesTooLongIsEnded(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--build-timeout", "200ms")
	check.Contains(t, n.exits(1, "deploy", n.app("blog", `build = "sleep 1000 & sleep 1000"`).dir), "--build-timeout")
	n.assertNothingRuns()
}

func TestBuildThatOutlivesItsNodeIsCollected(t *testing.T) {
	t.Parallel()
	withAndWithoutCgroups(t, func(t *testing.T, n *node) {
		a := n.app("blog", `build = "touch $SWITCHES/building; sleep 1000"`)
		check.OK(t, os.Chmod(a.switches, 0o777))
		deploy := n.begin("deploy", a.dir)
		eventually(t, "the build runs", func() bool { return check.Exists(filepath.Join(a.switches, "building")) })
		n.kill()
		check.Equal(t, "exit status", deploy().Status, 1)
		n.start()
		eventually(t, "the build is gone", func() bool { return rig.ProcessesIn(n.Dir) == nil })
		check.Equal(t, "instances", n.instances(), nil)
	})
}

func TestBundleLeavesOutWhatIsNotTheApp(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog")
	for _, file := range []string{".env", ".git/config", "notes.log", "index.html"} {
		check.Write(t, a.dir, file, "content")
	}
	check.Write(t, a.dir, ".torporignore", "*.log\n")
	check.Contains(t, n.exits(0, "deploy", a.dir), "left out", ".env", ".git", "notes.log")
	check.Equal(t, "reading index.html", a.attempt("read", "index.html"), "done")
	for _, file := range []string{".env", ".git/config", "notes.log"} {
		check.Contains(t, a.attempt("read", file), "no such file")
	}
}

func TestBadBundleIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--max-bundle", "64KiB", "--max-bundle-files", "5")
	a := n.deploy("blog")
	extra := filepath.Join(a.dir, "extra")
	for complaint, spoil := range map[string]func(){
		"limit of 64 KiB": func() { check.Write(t, a.dir, "extra", strings.Repeat("x", 4<<20)) },
		"limit of 5 files": func() {
			for _, file := range strings.Fields("a b c d e f") {
				check.Write(t, extra, file, "")
			}
		},
		`"extra" points to "../../switches"`: func() { check.OK(t, os.Symlink("../../switches", extra)) },
		`"extra" points to "` + n.Dir:        func() { check.OK(t, os.Symlink(n.Dir, extra)) },
	} {
		spoil()
		check.Contains(t, n.exits(2, "deploy", a.dir), complaint)
		check.OK(t, os.RemoveAll(extra))
	}
	check.Equal(t, "releases", a.releases(), []string{"v1"})
	a.assertHistory("wake")
}
