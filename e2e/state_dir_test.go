package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

func TestPortInUseIsAClearError(t *testing.T) {
	t.Parallel()
	first, second := startNode(t), newNode(t)
	check.Contains(t, second.exits(1, "serve", "--http", first.Addr), first.Addr, "already in use", "--http")
}

func TestSecondNodeOnOneStateIsRefusedAndDisturbsNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	check.Contains(t, n.exits(1, "serve", "--http", rig.OwnAddress()), "another node", n.State())
	a.visit("/")
	a.assertHistory("wake")
}

func TestDamagedStateNeverGivesAnEmptyStart(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"catalog.db", "journal.db", "keys.json", "node.json"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			n := startNode(t)
			a := n.deploy("blog")
			n.stop()
			path := filepath.Join(n.State(), "private", file)
			sound, err := os.ReadFile(path)
			check.OK(t, err)
			overwrite := func(content []byte) { check.OK(t, os.WriteFile(path, content, 0o600)) }
			damages := map[string]func(){
				"missing": func() { check.OK(t, os.Remove(path)) },
				"empty":   func() { overwrite(nil) },
				"garbage": func() { overwrite([]byte(strings.Repeat("garbage ", 1000))) },
				"cut off": func() { overwrite(sound[:len(sound)/2]) },
			}
			if filepath.Ext(file) == ".db" {
				damages["newer"] = func() { n.execSQL(file, "PRAGMA user_version = 999") }
			} else if file == "node.json" {
				damages["newer"] = func() { overwrite([]byte(`{"format": 999}`)) }
			}
			for kind, damage := range damages {
				damage()
				err := n.Start()
				if err == nil {
					t.Fatalf("%s: the node started, with instances %q", kind, n.instances())
				}
				check.Contains(t, err.Error(), "exit status 1", path)
				if kind == "newer" {
					check.Contains(t, err.Error(), "run a newer torpor")
				}
				check.Equal(t, kind+": the file exists", check.Exists(path), kind != "missing")
				overwrite(sound)
			}
			n.start()
			check.Equal(t, "instances", n.instances(), []name.Instance{"blog"})
			a.visit("/")
		})
	}
}

func TestLostPrivateDirectoryNeverGivesAnEmptyStart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.deploy("blog")
	n.stop()
	check.OK(t, os.RemoveAll(filepath.Join(n.State(), "private")))
	if err := n.Start(); err == nil {
		t.Fatal("the node started")
	}
	check.Contains(t, n.Output(), "private is missing", "restore")
}
