package reserve

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

// onSmallDisk returns a full reserve of four pieces, and the directory that it is in.
func onSmallDisk(t *testing.T) (Reserve, string) {
	require.Root(t)
	dir := t.TempDir()
	require.Part(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m,nr_inodes=400") == nil, "the right to mount a tmpfs")
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, 0); err != nil {
			t.Error(err)
		}
	})
	r := Beside(filepath.Join(dir, "journal.db"))
	r.Fill()
	return r, dir
}

func fill(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, 17<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
}

func TestReserveOutlastsAnAppThatGoesOnFillingAndIsMadeUpAfterwards(t *testing.T) {
	r, dir := onSmallDisk(t)
	if r.FreeIfFull() {
		t.Error("it was drawn on while the disk had room")
	}
	write := func(n int) error {
		fill(t, filepath.Join(dir, "filler"+strconv.Itoa(n)))
		return r.Retry(func() error { return os.WriteFile(filepath.Join(dir, "record"+strconv.Itoa(n)), []byte("x"), 0o600) })
	}
	for n := range 4 {
		if err := write(n); err != nil {
			t.Fatalf("write %d: %v", n, err)
		}
	}
	r.Fill()
	if !errors.Is(write(4), syscall.ENOSPC) {
		t.Error("a reserve that is used up gave more")
	}
	if err := os.Remove(filepath.Join(dir, "filler0")); err != nil {
		t.Fatal(err)
	}
	r.Fill()
	if err := write(5); err != nil {
		t.Errorf("after room was made: %v", err)
	}
}

func TestReserveHasFilesToGiveToo(t *testing.T) {
	r, dir := onSmallDisk(t)
	var full error
	for n := 0; full == nil; n++ {
		full = os.WriteFile(filepath.Join(dir, strconv.Itoa(n)), nil, 0o600)
	}
	if err := r.Retry(func() error { return os.MkdirAll(filepath.Join(dir, "launch", "tmp"), 0o700) }); err != nil {
		t.Error(err)
	}
}

func TestExtendedFileGrowsOnAFullDisk(t *testing.T) {
	_, dir := onSmallDisk(t)
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	Extend(log.Name())
	fill(t, filepath.Join(dir, "filler"))
	_, err = log.Write(make([]byte, pieceSize))
	if err := errors.Join(err, log.Close()); err != nil {
		t.Error(err)
	}
}
