package bundle

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

var (
	alice = Owner{UID: 61001, GID: 62001}
	bob   = Owner{UID: 61002, GID: 62002}
)

// bystander returns a directory, with one file, that must end the test unchanged.
func bystander(t *testing.T, owner *Owner) string {
	dir := tree{"file": "mine"}.make(t)
	check(t, os.Chmod(dir, 0o700))
	if owner != nil {
		check(t, Chown(dir, *owner))
	}
	describe := func(path string, info fs.FileInfo) string { return modeOf(path, info) + " " + ownerOf(path, info) }
	before := make(tree)
	for _, name := range []string{".", "file"} {
		info, err := os.Lstat(filepath.Join(dir, name))
		check(t, err)
		before[name] = describe(name, info)
	}
	t.Cleanup(func() { wantEach(t, dir, describe, before) })
	return dir
}

func wantError(t *testing.T, err error, format string, args ...any) {
	t.Helper()
	if want := fmt.Sprintf(format, args...); err == nil || err.Error() != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
}

func TestSealLeavesEverythingReadableAndNothingWritable(t *testing.T) {
	other := bystander(t, nil)
	dir := tree{"shut/in/secret": "", "open": "", "run": "", "setuid": "", "out": "-> " + other, "nowhere": "-> x"}.make(t)
	check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for _, set := range []struct {
		path string
		mode uint32
	}{{"shut/in/secret", 0}, {"shut/in", 0o700}, {"shut", 0}, {"open", 0o666}, {"run", 0o700}, {"setuid", 0o4755}, {".", 0o755}} {
		check(t, syscall.Chmod(filepath.Join(dir, set.path), set.mode))
	}
	for range 2 {
		check(t, Seal(dir, nil))
		wantEach(t, dir, modeOf, tree{
			".": "0555", "shut": "0550", "shut/in": "0550", "shut/in/secret": "0440", "open": "0444",
			"run": "0550", "setuid": "0555", "pipe": "0440", "out": "link", "nowhere": "link",
		})
	}
}

func TestSealReachesAllOfALargeTree(t *testing.T) {
	files, want := make(tree), tree{".": "0550"}
	for i := range 300 {
		files[fmt.Sprint(i)], want[fmt.Sprint(i)] = "", "0440"
	}
	dir := files.make(t)
	check(t, os.Chmod(dir, 0o700))
	check(t, Seal(dir, nil))
	wantEach(t, dir, modeOf, want)
}

func TestSealTakesTheTreeFromItsBuilder(t *testing.T) {
	require.Root(t)
	dir := tree{"d/built": "", "out": "-> " + bystander(t, &bob)}.make(t)
	check(t, os.Link(dir+"/d/built", dir+"/twin"))
	check(t, Chown(dir, alice))
	check(t, os.WriteFile(dir+"/unpacked", nil, 0o644))
	for range 2 {
		check(t, Seal(dir, &alice))
		const want = "0:62001"
		wantEach(t, dir, ownerOf, tree{".": want, "d": want, "d/built": want, "twin": want, "out": want, "unpacked": want})
	}
}

func TestSealRefusesOtherPeoplesFiles(t *testing.T) {
	require.Root(t)
	for _, owner := range []Owner{bob, {}} {
		dir := tempDir(t)
		check(t, os.Link(bystander(t, &owner)+"/file", dir+"/a"))
		wantError(t, Seal(dir, &alice), `seal %s: "%[1]s/a": it is a hard link to a file of uid %d`, dir, owner.UID)
	}
	dir := tree{"d/": ""}.make(t)
	check(t, Chown(dir+"/d", bob))
	wantError(t, Seal(dir, &alice), `seal %s: "%[1]s/d": it belongs to uid 61002`, dir)
}

func TestChownFollowsNoLink(t *testing.T) {
	require.Root(t)
	dir := tree{"d/a": "", "out": "-> " + bystander(t, nil)}.make(t)
	check(t, os.Link(dir+"/d/a", dir+"/twin"))
	for _, to := range []Owner{alice, bob, bob} {
		check(t, Chown(dir, to))
		want := fmt.Sprintf("%d:%d", to.UID, to.GID)
		wantEach(t, dir, ownerOf, tree{".": want, "d": want, "d/a": want, "twin": want, "out": want})
	}
}

func TestChownStopsAtAForeignHardLinkAndCanBeRepeated(t *testing.T) {
	require.Root(t)
	dir := tempDir(t)
	check(t, Chown(dir, alice))
	check(t, os.Link(bystander(t, nil)+"/file", dir+"/a"))
	wantError(t, Chown(dir, bob), `give %s to uid 61002: "%[1]s/a": it is a hard link to a file of uid 0`, dir)

	check(t, os.Remove(dir+"/a"))
	wantEach(t, dir, ownerOf, tree{".": "61001:62001"})
	check(t, Chown(dir, bob))
	wantEach(t, dir, ownerOf, tree{".": "61002:62002"})
}

func TestLinkInPlaceOfTheTreeIsNotFollowed(t *testing.T) {
	dir := tree{"app": "-> " + bystander(t, nil)}.make(t)
	link := dir + "/app/"
	wantError(t, Seal(link, nil), "seal %s: not a directory", link)
	wantError(t, Chown(link, alice), "give %s to uid 61001: not a directory", link)
	check(t, Remove(link))
	wantEach(t, dir, contentOf, tree{".": "/"})
}

func TestRemoveDeletesReadOnlyTrees(t *testing.T) {
	parent := tree{"app/d/e/a": "", "app/d/out": "-> " + bystander(t, nil)}.make(t)
	dir := filepath.Join(parent, "app")
	check(t, Seal(dir, nil))
	check(t, os.Chmod(dir+"/d", 0))
	for range 2 {
		check(t, Remove(dir))
		wantEach(t, parent, contentOf, tree{".": "/"})
	}
}
