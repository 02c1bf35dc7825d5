package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func attributesIn(t *testing.T, dir string) (lines []string) {
	succeed(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat, detail := info.Sys().(*syscall.Stat_t), info.ModTime().String()
		if info.Mode().Type() == fs.ModeSymlink || path == dir {
			detail, _ = os.Readlink(path)
		}
		lines = append(lines, fmt.Sprintln(path[len(dir):], info.Mode(), stat.Uid, stat.Gid, detail))
		return nil
	}))
	return lines
}

func TestPulledDataKeepsItsOwnersAndModesThoughThePullerOwnsEveryFile(t *testing.T) {
	require.Root(t)
	data := t.TempDir()
	pulled := t.TempDir()
	pushed := t.TempDir()
	succeed(t,
		os.MkdirAll(data+"/pg/empty", 0o700), os.WriteFile(data+"/pg/table\xff", []byte("rows"), 0o640), os.WriteFile(data+"/locked", []byte("x"), 0),
		os.Symlink("/etc/hostname", data+"/link"), fstree.Chown(data, fstree.Owner{UID: 999, GID: 998}), os.Chown(data+"/locked", 5, 6),
		os.Chmod(data+"/pg/empty", fs.ModeSetgid|fs.ModeSticky|0o500), os.Chmod(data, 0o750),
	)
	roundTrip := func(to string) {
		var archive bytes.Buffer
		succeed(t, Repack(&archive, pulled, PackOptions{}))
		owned, err := UnpackData(&archive, to, Limits{Bytes: 100, Files: 10}, true)
		if err != nil || !owned {
			t.Fatalf("got %v and the error %v, want the owners to be set", owned, err)
		}
	}
	var archive bytes.Buffer
	succeed(t, Archive(&archive, data, true))
	_, err := Extract(&archive, pulled)
	succeed(t, err)
	if info, err := os.Stat(pulled + "/locked"); err != nil || info.Mode() != 0o400 || info.Sys().(*syscall.Stat_t).Uid != 0 {
		t.Fatalf("got %v and the error %v, want a file that the puller owns and can read", info, err)
	}
	roundTrip(pushed)
	if got, want := attributesIn(t, pushed), attributesIn(t, data); !slices.Equal(got, want) {
		t.Fatalf("got\n%q, want\n%q", got, want)
	}

	edited := t.TempDir()
	succeed(t, os.WriteFile(pulled+"/pg/new", nil, 0o600), os.Chmod(pulled+"/locked", fs.ModeSetuid|0o755))
	roundTrip(edited)
	added, errAdded := os.Stat(edited + "/pg/new")
	changed, errChanged := os.Stat(edited + "/locked")
	succeed(t, errAdded, errChanged)
	if uid := added.Sys().(*syscall.Stat_t).Uid; uid != 999 || changed.Mode() != 0o755 {
		t.Fatalf("got the owner %d for a new file and the mode %v for a changed one, want 999 and no setuid bit", uid, changed.Mode())
	}
}

func TestOwnersOfAnyOtherArchiveAreNotKept(t *testing.T) {
	var archive bytes.Buffer
	succeed(t, Repack(&archive, t.TempDir(), PackOptions{}))
	if owned, err := UnpackData(&archive, t.TempDir(), Limits{}, true); err != nil || owned {
		t.Fatalf("got %v and the error %v, want no owners", owned, err)
	}
}

func TestFileOfTheAppsIsNeverTakenForTheRecordOfAPull(t *testing.T) {
	data := t.TempDir()
	var archive bytes.Buffer
	succeed(t, os.WriteFile(filepath.Join(data, pulledFile), []byte("{}"), 0o600), Archive(&archive, data, false))
	_, errPull := Extract(bytes.NewReader(archive.Bytes()), t.TempDir())
	_, errPush := UnpackData(&archive, t.TempDir(), Limits{Bytes: 100, Files: 10}, false)
	for _, err := range []error{errPull, errPush} {
		if err == nil || !strings.Contains(err.Error(), pulledFile) {
			t.Errorf("got the error %v, want one that names %s", err, pulledFile)
		}
	}
}
