package workspace

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

func TestReleaseFromBeforePlainEnvStillHasItsDataDirectoryForced(t *testing.T) {
	for stored, want := range map[string]string{
		`{"name": "blog", "image": "web"}`:                    "/data",
		`{"name": "blog", "image": "web", "plain_env": true}`: "/own",
	} {
		var m manifest.Manifest
		if err := json.Unmarshal([]byte(stored), &m); err != nil {
			t.Fatal(err)
		}
		env := environment{"DATA_DIR": "/own"}
		new(Workspace).addContainerEnv(env, &m)
		if env["DATA_DIR"] != want {
			t.Errorf("%s: DATA_DIR is %q, want %q", stored, env["DATA_DIR"], want)
		}
	}
}

func TestOnlyWhatAMountLeadsToCountsAsMounted(t *testing.T) {
	for file, want := range map[string]bool{"store/uploads/a.png": false, "store/app.db": true, "app.db": true, "volumes/old/db": false} {
		w := &Workspace{cfg: Config{Dir: t.TempDir()}}
		m := &manifest.Manifest{Mounts: []manifest.Mount{{Source: "store/uploads", Target: "/uploads"}}}
		r := catalog.Resolved{Instance: &catalog.Instance{Name: "blog", ID: 1}, Release: &catalog.Release{Manifest: m}}
		path := filepath.Join(w.DataDir(r.Name, r.ID), file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		if has, present := w.HasUnmountedFiles(r); has != want || !present {
			t.Errorf("with %s: has %t, present %t", file, has, present)
		}
	}
}
