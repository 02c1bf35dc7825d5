package releases_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

// tamper changes a file in whichever release has it.
func tamper(t *testing.T, a *fakenode.App, file string) {
	t.Helper()
	dirs := a.ReleaseDirs()
	path := filepath.Join(dirs[slices.IndexFunc(dirs, func(dir string) bool { return check.Exists(filepath.Join(dir, file)) })], file)
	info, err := os.Stat(path)
	check.OK(t, err)
	check.OK(t, errors.Join(os.Chmod(path, 0o644), os.WriteFile(path, []byte("tampered"), 0), os.Chmod(path, info.Mode())))
}

func TestTamperedReleaseIsNotPromoted(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		check.Write(t, a.Dir, "page.html", "original")
		a.Ship()
		tamper(t, a, "page.html")
		check.Contains(t, n.Exits(1, "promote", "blog", "v2"), "v2", "no longer match its digest")
		check.Equal(t, "installed", a.Status().Installed, 1)
		a.AssertStory("start v1")
	})
}

func TestReleaseTamperedWithAfterItsPromotionNeverRuns(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", fakenode.Migrating)
		check.Write(t, a.Dir, "page.html", "original")
		a.Deploy("--no-wake")
		n.Stop()
		tamper(t, a, "page.html")
		n.Start()
		a.AssertServes("v1")
		check.Contains(t, a.Order("status"), "no longer match its digest")
		a.AssertStory("migrate v1, start v1, exit v1, start v1")
	})
}
