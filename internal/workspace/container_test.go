package workspace

import (
	"encoding/json"
	"testing"

	"github.com/torpor-host/torpor/internal/manifest"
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
