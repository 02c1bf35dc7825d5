package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

// releaseDirs returns the directories of the app's releases, whole or not.
func (a *app) releaseDirs() []string {
	a.t.Helper()
	dirs, err := filepath.Glob(filepath.Join(a.node.State(), "apps", a.name, "releases", "*"))
	must(a.t, err)
	return dirs
}

// tamper changes a file in whichever release has it.
func (a *app) tamper(file string) {
	a.t.Helper()
	dirs := a.releaseDirs()
	path := filepath.Join(dirs[slices.IndexFunc(dirs, func(dir string) bool { return exists(filepath.Join(dir, file)) })], file)
	info, err := os.Stat(path)
	must(a.t, err)
	must(a.t, errors.Join(os.Chmod(path, 0o644), os.WriteFile(path, []byte("tampered"), 0), os.Chmod(path, info.Mode())))
}

func TestTamperedReleaseIsNotPromoted(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	write(t, a.dir, "page.html", "original")
	a.ship()
	a.tamper("page.html")
	contains(t, n.exits(1, "promote", "blog", "v2"), "v2", "no longer match its digest")
	equal(t, "installed", a.status().Installed, 1)
	a.assertStory("start v1")
}

func TestReleaseTamperedWithAfterItsPromotionNeverRuns(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog", migrating())
	write(t, a.dir, "page.html", "original")
	a.deploy("--no-wake")
	n.stop()
	a.tamper("page.html")
	n.start()
	a.assertServes("v1")
	contains(t, a.order("status"), "no longer match its digest")
	a.assertStory("migrate v1, start v1, exit v1, start v1")
}

func TestDamagedUploadMakesNoRelease(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	write(t, a.dir, "page.html", strings.Repeat("content ", 1000))
	var packed bytes.Buffer
	summary, _, err := bundle.Pack(&packed, a.dir, bundle.PackOptions{})
	must(t, err)
	whole, half := packed.String(), packed.Len()/2
	upload := func(body io.Reader, digest string) error {
		_, err := n.api().Ship(t.Context(), types.Shipment{App: "blog", Bundle: body, Digest: func() string { return digest }})
		return err
	}

	for damage, c := range map[string]struct{ body, digest string }{
		"empty":          {"", ""},
		"garbage":        {strings.Repeat("garbage ", 1000), ""},
		"cut off":        {whole[:half], ""},
		"a changed byte": {whole[:half] + string([]byte{^whole[half]}) + whole[half+1:], summary.Digest},
		"another digest": {whole, "sha256:" + strings.Repeat("0", 64)},
	} {
		err := upload(strings.NewReader(c.body), c.digest)
		equal(t, fmt.Sprintf("%s: kind of %v", damage, err), fault.KindOf(err), fault.Invalid)
		contains(t, fmt.Sprint(err), "bundle")
	}
	if upload(io.MultiReader(strings.NewReader(whole[:half]), iotest.ErrReader(errors.New("cut"))), "") == nil {
		t.Error("an upload whose connection was cut succeeded")
	}
	eventually(t, "only v1's files are left", func() bool { return len(a.releaseDirs()) == 1 })
	equal(t, "releases", a.releases(), []string{"v1"})
	a.assertHistory("wake")
	must(t, upload(strings.NewReader(whole), summary.Digest))
}

func (a *app) awaitReleases(want ...string) {
	a.t.Helper()
	eventually(a.t, fmt.Sprint("the releases are ", want), func() bool {
		return slices.Equal(a.releases(), want) && len(a.releaseDirs()) == len(want)
	})
}

func TestPruningKeepsWhatAnyInstanceMayNeed(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--keep-releases", "2")
	a := n.deploy("blog")
	sleeper := a.withInstances("acme")[1]
	sleeper.order("sleep")
	for range 3 {
		a.deploy()
	}
	a.turnOn("fail@v5")
	a.failsToDeploy()
	for range 3 {
		a.ship()
	}
	// Pruning keeps the sleeper's good release, the other instance's previous and
	// good releases, the installed release and the newest two.
	a.awaitReleases("v1", "v3", "v4", "v5", "v7", "v8")
	contains(t, n.exits(1, "promote", "blog", "v2"), "no release v2")

	n.stop()
	n.start()
	equal(t, "next release", a.ship(), "v9")
	a.awaitReleases("v1", "v3", "v4", "v5", "v8", "v9")
	sleeper.assertServes("v1")
	a.assertServes("v4")
}
