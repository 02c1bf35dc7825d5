package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/need"
)

// onSmallDisk returns a node whose state has a filesystem to itself, and a
// function that fills that and returns the file to remove.
func onSmallDisk(t *testing.T) (n *node, fill func() string) {
	t.Helper()
	need.Root(t)
	n = newNode(t)
	must(t, os.Mkdir(n.State(), 0o700))
	need.Part(t, syscall.Mount("tmpfs", n.State(), "tmpfs", 0, "size=4m,mode=700") == nil, "the right to mount a tmpfs")
	t.Cleanup(func() {
		n.finish(n.Dir)
		must(t, syscall.Unmount(n.State(), syscall.MNT_DETACH))
	})
	return n, func() string {
		filler := filepath.Join(n.State(), "filler")
		if err := os.WriteFile(filler, make([]byte, 5<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk: got %v, want %v", err, syscall.ENOSPC)
		}
		return filler
	}
}

func TestFullDiskRefusesChangesAndTheAppServesOn(t *testing.T) {
	t.Parallel()
	n, fill := onSmallDisk(t)
	n.start()
	a := n.deploy("blog")
	a.assertHistory("wake")
	filler := fill()

	contains(t, n.exits(1, "deploy", a.dir), "no space left")
	contains(t, n.exits(1, "instance", "add", "blog/acme"), "disk is full")
	contains(t, n.exits(1, "env", "set", "blog", "KEY=1"), "disk is full")
	contains(t, n.exits(1, "sleep", "blog"), "disk is full")
	a.visit("/")
	a.assertLife("start")

	must(t, os.Remove(filler))
	equal(t, "instances", n.instances(), []name.Instance{"blog"})
	a.order("sleep")
	a.deploy()
	a.assertServes("v2")
}

func TestFirstStartOnAFullDiskFailsAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	n, fill := onSmallDisk(t)
	filler := fill()
	if err := n.Start(); err == nil {
		t.Fatal("the node started")
	}
	contains(t, n.Output(), "no space left")
	must(t, os.Remove(filler))
	n.start()
	n.deploy("blog").visit("/")
}
