package workspace

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/handshake"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// environment is a process's variables by name.
type environment map[string]string

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for _, key := range slices.Sorted(maps.Keys(e)) {
		list = append(list, key+"="+e[key])
	}
	return list
}

// Server returns how to run an instance's server, less the label, and makes
// its data directory if need be.
func (w *Workspace) Server(ctx context.Context, r catalog.Resolved) (runner.Spec, error) {
	app, m := r.Name.App(), r.Release.Manifest
	user, err := w.prepare(ctx, app)
	if err != nil {
		return runner.Spec{}, err
	}
	data := w.DataDir(r.Name, r.ID)
	if err := ensureOwned(data, user); err != nil {
		return runner.Spec{}, fmt.Errorf("prepare the data directory: %w", err)
	}
	env, err := w.environment(m, r.AppSecrets.Live, r.OwnSecrets.Live)
	if err != nil {
		return runner.Spec{}, err
	}
	maps.Copy(env, environment{
		"DATA_DIR":              data,
		"TORPOR_INSTANCE":       string(r.Name),
		"TORPOR_RELEASE":        r.Release.Number.String(),
		"TORPOR_CONTROL_SOCKET": w.cfg.ControlSocket,
		"TORPOR_TOKEN":          w.cfg.Keys.Token(r.Name, r.ID),
	})
	if url := w.cfg.Site.URL(r); url != nil {
		env["TORPOR_PUBLIC_URL"] = *url
	}
	if m.Handshake != nil {
		maps.Copy(env, handshake.Env(m.Handshake, string(r.Name), w.cfg.Keys.Handshake().Public().(ed25519.PublicKey)))
	}
	if w.cfg.InPlace == nil {
		env["HOME"] = filepath.Join(data, homeDir)
	}
	return runner.Spec{
		Command: m.Command, Dir: w.ReleaseDir(app, r.Release.ID), Env: env.list(),
		User: user, Unconfined: w.cfg.InPlace != nil, Listen: m.Listen, Port: m.Port,
	}, nil
}

// Build returns how to build an unpacked release, and hands its files to the
// app's user until [Workspace.SealRelease]. sealed holds the app's secrets.
func (w *Workspace) Build(ctx context.Context, id name.ID, m *manifest.Manifest, sealed []byte) (runner.Spec, error) {
	user, err := w.prepare(ctx, m.Name)
	if err != nil {
		return runner.Spec{}, err
	}
	dir, cache := w.ReleaseDir(m.Name, id), w.path(m.Name, "cache")
	if err := ensureOwned(cache, user); err != nil {
		return runner.Spec{}, fmt.Errorf("prepare the build cache: %w", err)
	}
	if user != nil {
		if err := bundle.Chown(dir, bundle.Owner(*user)); err != nil {
			return runner.Spec{}, err
		}
	}
	env, err := w.environment(m, sealed)
	if err != nil {
		return runner.Spec{}, err
	}
	env["CACHE_DIR"], env["HOME"] = cache, filepath.Join(cache, homeDir)
	return runner.Spec{
		Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleBuild, Instance: m.Name.Default()},
		Command: m.Build, Dir: dir, Env: env.list(), User: user,
	}, nil
}

// environment layers the manifest's variables, and then each set of secrets,
// over a clean base.
func (w *Workspace) environment(m *manifest.Manifest, sealed ...[]byte) (environment, error) {
	env := environment{"PATH": w.cfg.Path, "LANG": cmp.Or(os.Getenv("LANG"), "C.UTF-8"), "TZ": cmp.Or(os.Getenv("TZ"), "UTC")}
	if w.cfg.InPlace != nil {
		clear(env)
		for _, variable := range w.cfg.InPlace.Env {
			key, value, _ := strings.Cut(variable, "=")
			env[key] = value
		}
	}
	maps.Copy(env, m.Env)
	for _, s := range sealed {
		secrets, err := w.cfg.Keys.Unseal(s)
		if err != nil {
			return nil, err
		}
		maps.Copy(env, secrets)
	}
	return env, nil
}
