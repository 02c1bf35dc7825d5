package fstree_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/filetree"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

var (
	alice = fstree.Owner{UID: 61001, GID: 62001}
	bob   = fstree.Owner{UID: 61002, GID: 62002}
)

type tree = filetree.Tree

// bystander returns a directory, with one file, that must end the test unchanged.
func bystander(t *testing.T, owner *fstree.Owner) string {
	dir := tree{"file": "mine"}.Make(t)
	check.OK(t, os.Chmod(dir, 0o700))
	if owner != nil {
		check.OK(t, fstree.Chown(dir, *owner))
	}
	describe := func(path string, info fs.FileInfo) string {
		return filetree.ModeOf(path, info) + " " + filetree.OwnerOf(path, info)
	}
	before := make(tree)
	for _, name := range []string{".", "file"} {
		info, err := os.Lstat(filepath.Join(dir, name))
		check.OK(t, err)
		before[name] = describe(name, info)
	}
	t.Cleanup(func() { filetree.WantEach(t, dir, describe, before) })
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
	dir := tree{"shut/in/secret": "", "open": "", "run": "", "setuid": "", "out": "-> " + other, "nowhere": "-> x"}.Make(t)
	check.OK(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	for _, set := range []struct {
		path string
		mode uint32
	}{{"shut/in/secret", 0}, {"shut/in", 0o700}, {"shut", 0}, {"open", 0o666}, {"run", 0o700}, {"setuid", 0o4755}, {".", 0o755}} {
		check.OK(t, syscall.Chmod(filepath.Join(dir, set.path), set.mode))
	}
	for range 2 {
		check.OK(t, fstree.Seal(dir, nil))
		filetree.WantEach(t, dir, filetree.ModeOf, tree{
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
	dir := files.Make(t)
	check.OK(t, os.Chmod(dir, 0o700))
	check.OK(t, fstree.Seal(dir, nil))
	filetree.WantEach(t, dir, filetree.ModeOf, want)
}

func TestSealTakesTheTreeFromItsBuilder(t *testing.T) {
	require.Root(t)
	dir := tree{"d/built": "", "out": "-> " + bystander(t, &bob)}.Make(t)
	check.OK(t, os.Link(dir+"/d/built", dir+"/twin"))
	check.OK(t, fstree.Chown(dir, alice))
	check.OK(t, os.WriteFile(dir+"/unpacked", nil, 0o644))
	for range 2 {
		check.OK(t, fstree.Seal(dir, &alice))
		const want = "0:62001"
		filetree.WantEach(t, dir, filetree.OwnerOf, tree{".": want, "d": want, "d/built": want, "twin": want, "out": want, "unpacked": want})
	}
}

func TestSealRefusesOtherPeoplesFiles(t *testing.T) {
	require.Root(t)
	for _, owner := range []fstree.Owner{bob, {}} {
		dir := filetree.TempDir(t)
		check.OK(t, os.Link(bystander(t, &owner)+"/file", dir+"/a"))
		wantError(t, fstree.Seal(dir, &alice), `seal %s: "%[1]s/a": it is a hard link to a file of uid %d`, dir, owner.UID)
	}
	dir := tree{"d/": ""}.Make(t)
	check.OK(t, fstree.Chown(dir+"/d", bob))
	wantError(t, fstree.Seal(dir, &alice), `seal %s: "%[1]s/d": it belongs to uid 61002`, dir)
}

func TestChownFollowsNoLink(t *testing.T) {
	require.Root(t)
	dir := tree{"d/a": "", "out": "-> " + bystander(t, nil)}.Make(t)
	check.OK(t, os.Link(dir+"/d/a", dir+"/twin"))
	for _, to := range []fstree.Owner{alice, bob, bob} {
		check.OK(t, fstree.Chown(dir, to))
		want := fmt.Sprintf("%d:%d", to.UID, to.GID)
		filetree.WantEach(t, dir, filetree.OwnerOf, tree{".": want, "d": want, "d/a": want, "twin": want, "out": want})
	}
}

func TestChownStopsAtAForeignHardLinkAndCanBeRepeated(t *testing.T) {
	require.Root(t)
	dir := filetree.TempDir(t)
	check.OK(t, fstree.Chown(dir, alice))
	check.OK(t, os.Link(bystander(t, nil)+"/file", dir+"/a"))
	wantError(t, fstree.Chown(dir, bob), `give %s to uid 61002: "%[1]s/a": it is a hard link to a file of uid 0`, dir)

	check.OK(t, os.Remove(dir+"/a"))
	filetree.WantEach(t, dir, filetree.OwnerOf, tree{".": "61001:62001"})
	check.OK(t, fstree.Chown(dir, bob))
	filetree.WantEach(t, dir, filetree.OwnerOf, tree{".": "61002:62002"})
}

func TestLinkInPlaceOfTheTreeIsNotFollowed(t *testing.T) {
	dir := tree{"app": "-> " + bystander(t, nil)}.Make(t)
	link := dir + "/app/"
	wantError(t, fstree.Seal(link, nil), "seal %s: not a directory", link)
	wantError(t, fstree.Chown(link, alice), "give %s to uid 61001: not a directory", link)
	check.OK(t, fstree.Remove(link))
	filetree.WantEach(t, dir, filetree.ContentOf, tree{".": "/"})
}

func TestRemoveDeletesReadOnlyTrees(t *testing.T) {
	parent := tree{"app/d/e/a": "", "app/d/out": "-> " + bystander(t, nil)}.Make(t)
	dir := filepath.Join(parent, "app")
	check.OK(t, fstree.Seal(dir, nil))
	check.OK(t, os.Chmod(dir+"/d", 0))
	for range 2 {
		check.OK(t, fstree.Remove(dir))
		filetree.WantEach(t, parent, filetree.ContentOf, tree{".": "/"})
	}
}

func TestSpaceOfAMissingDirectoryIsThatOfTheNearestAboveIt(t *testing.T) {
	dir := t.TempDir()
	space, err := fstree.SpaceOf(filepath.Join(dir, "not", "yet"))
	check.OK(t, err)
	check.Equal(t, "directory", space.Dir, dir)
	check.Equal(t, "part of the disk is free", 0 < space.FreeBytes && space.FreeBytes <= space.Bytes && space.FreeFiles > 0, true)
}
