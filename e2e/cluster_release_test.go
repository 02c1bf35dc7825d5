package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// releaseDirs returns the directories of an app's releases that are on the node.
func (n *node) releaseDirs(appName string) []string {
	dirs, _ := filepath.Glob(filepath.Join(n.State(), "apps", appName, "releases", "*"))
	return dirs
}

// published returns the indexes of an app's releases that are in the bucket.
func (c *cluster) published(appName string) []string {
	indexes, _ := filepath.Glob(filepath.Join(c.Bucket, "releases", "*", appName, "*", "files", "index"))
	return indexes
}

func TestReleasesAreSharedFromBeforeAConversionUntilTheirAppGoes(t *testing.T) {
	t.Parallel()
	c, n := newCluster(t), startNode(t)
	site := n.site("site", `static = [{ path = "/", dir = "." }]`)
	check.Write(t, site.dir, "index.html", "hello")
	site.deploy()
	n.stop()
	c.prepare(n)
	n.start()
	eventually(t, "the site is published", func() bool { return len(c.published("site")) == 1 })
	other := c.add()
	c.awaitAllUp()
	other.run("backup", filepath.Join(other.Dir, "backup.tgz"))

	// Whichever node a request comes to, one that has lost the files fetches them.
	check.OK(t, os.Rename(n.releaseDirs("site")[0], filepath.Join(n.State(), "apps", "site", "releases", "lost")))
	check.Equal(t, "page", served(t, other.send(http.MethodGet, site.host, "/", nil)).body, "hello")

	blog := n.app("blog", `build = ["sh", "-c", "echo built > product"]`)
	blog.deploy()
	check.Equal(t, "releases published by the time of a deploy", len(c.published("blog")), 1)
	eventually(t, "the other node serves it", func() bool { return other.get(blog.host).isServed() })
	other.run("promote", "blog", "v1")
	there := other.releaseDirs("blog")[0]
	check.Equal(t, "what the build made", readFile(t, filepath.Join(there, "product")), "built\n")
	check.Equal(t, "owner and mode", ownerAndMode(t, there, "product"), ownerAndMode(t, n.releaseDirs("blog")[0], "product"))

	n.run("app", "rm", "blog")
	eventually(t, "the app has gone everywhere", func() bool { return len(other.releaseDirs("blog"))+len(c.published("blog")) == 0 })

	check.OK(t, os.Rename(c.Bucket, c.Bucket+".away"))
	check.Write(t, filepath.Dir(c.Bucket), filepath.Base(c.Bucket), "not a directory")
	check.Contains(t, n.exits(1, "deploy", blog.dir), "cannot be written to", "nothing was changed")
	check.Equal(t, "releases left by a failed deploy", len(n.releaseDirs("blog")), 0)
}

// ownerAndMode describes a release's file, and whether its group is the one that may enter the app's directory.
func ownerAndMode(t *testing.T, release, file string) string {
	t.Helper()
	stat := func(path string) (fs.FileMode, *syscall.Stat_t) {
		info, err := os.Stat(path)
		check.OK(t, err)
		return info.Mode(), info.Sys().(*syscall.Stat_t)
	}
	mode, own := stat(filepath.Join(release, file))
	_, app := stat(filepath.Join(release, "..", ".."))
	return fmt.Sprint(own.Uid, own.Gid == app.Gid, mode)
}

func TestReleaseThatCannotBeFetchedIsNotHaltedAndFollowsOnceItCanBe(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	builder, owner := c.nodes[0], c.nodes[1]
	a := builder.deploy("blog")
	a.moveTo(owner)
	owner.stop()
	old := c.published("blog")
	builder.run("deploy", a.dir, "--detach")
	index := slices.DeleteFunc(c.published("blog"), func(path string) bool { return slices.Contains(old, path) })[0]
	whole := readFile(t, index)
	check.OK(t, os.WriteFile(index, []byte("damaged"), 0o600))
	owner.start()

	a = a.on(owner)
	a.visit("/")
	eventually(t, "status gives the cause", func() bool { f := a.status().Failure; return f != nil && strings.Contains(f.Detail, "fetch the files") })
	status := a.status()
	check.Equal(t, "serving, halted and marked", fmt.Sprint(status.Serving, status.Halt != nil, status.Marker != 0), "v1 false false")

	check.OK(t, os.WriteFile(index, []byte(whole), 0o600))
	eventually(t, "it has settled", func() bool { s := a.status(); return s.Good == 2 && s.Failure == nil })
}
