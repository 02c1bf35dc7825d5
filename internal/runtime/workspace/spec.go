package workspace

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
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

// Server returns the spec of an instance's server, without a label. It creates
// the instance's data directory and view if they are missing. lenders has the instances in whose data the instance has mounts.
func (w *Workspace) Server(ctx context.Context, r catalog.Resolved, lenders ...catalog.Resolved) (runner.Spec, error) {
	m := r.Release.Manifest
	spec, err := w.baseSpec(ctx, r)
	if err == nil {
		err = w.addBorrowed(spec.Container, m, lenders)
	}
	if err != nil {
		return runner.Spec{}, err
	}
	env, err := w.environment(m, r.AppSecrets.Live, r.OwnSecrets.Live)
	if err != nil {
		return runner.Spec{}, err
	}
	maps.Copy(env, environment{
		"TORPOR_INSTANCE":       string(r.Name),
		"TORPOR_RELEASE":        r.Release.Number.String(),
		"TORPOR_CONTROL_SOCKET": w.cfg.ControlSocket,
		"TORPOR_TOKEN":          w.cfg.Keys.Token(r.Name, r.ID),
	})
	if m.Database.Engine != "" {
		env["TORPOR_DATABASE_PASSWORD"] = w.cfg.Keys.DatabasePassword(r.Name, r.ID)
	}
	if url := w.cfg.Site.URL(r); url != nil {
		env["TORPOR_PUBLIC_URL"] = *url
	}
	switch {
	case m.IsContainer():
		w.addContainerEnv(env, m)
	case w.cfg.InPlace != nil:
		env["DATA_DIR"] = w.DataDir(r.Name, r.ID)
	default:
		env["DATA_DIR"] = w.DataDir(r.Name, r.ID)
		env["HOME"] = filepath.Join(env["DATA_DIR"], homeDir)
		spec.UserName = w.nameUser(env, r.Name.App())
	}
	spec.Command = m.Command
	spec.Env = env.list()
	spec.Limits = m.Limits
	spec.Listen, spec.Port = m.MainListener()
	spec.Reach = Reach(r)
	return spec, nil
}

// Reach returns who may connect to an instance's launches, and which instances the launches may connect to.
func Reach(r catalog.Resolved) runner.Reach {
	m := r.Release.Manifest
	reach := runner.Reach{Instance: r.Name, Project: m.ProjectOf(r.Name), Open: m.Network == manifest.NetworkHost || m.Container.Network == manifest.HostNetwork}
	for _, need := range m.Needs {
		reach.Needs = append(reach.Needs, need.For(r.Name))
	}
	return reach
}

// baseSpec returns the part of a spec that says where, and as which user, an instance's launches run.
func (w *Workspace) baseSpec(ctx context.Context, r catalog.Resolved) (spec runner.Spec, _ error) {
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	if err != nil {
		return spec, err
	}
	if r.Release.Manifest.IsProject() {
		return spec, makeOpenDir(w.DataDir(r.Name, r.ID))
	}
	if r.Release.Manifest.IsContainer() {
		spec.Container, err = w.container(r)
		return spec, err
	}
	spec.Dir = w.appDir(r)
	spec.User = user
	spec.Unconfined = w.cfg.InPlace != nil
	// The release may have symbolic links into the build cache, for example to an
	// interpreter that the build fetched.
	spec.Reads = []string{w.path(r.Name.App(), "releases"), w.path(r.Name.App(), cacheDir(r.IsPreview()))}
	spec.Writes = []string{w.DataDir(r.Name, r.ID)}
	if r.Release.Manifest.NeedsView() {
		spec.Writes = append(spec.Writes, spec.Dir)
	}
	spec.Alone = user != nil && r.Name.Local() == "" && !w.hasTenants(r.Name.App())
	if spec.ReadOnly, err = w.readOnlyMounts(r.Release.Manifest); err != nil {
		return spec, err
	}
	return spec, w.prepareFiles(ctx, r, user)
}

func (w *Workspace) prepareFiles(ctx context.Context, r catalog.Resolved, user *runner.User) error {
	if err := ensureOwned(w.DataDir(r.Name, r.ID), user); err != nil {
		return fmt.Errorf("prepare the data directory: %w", err)
	}
	if !r.Release.Manifest.NeedsView() {
		return nil
	}
	if err := w.ensureView(ctx, r, user); err != nil {
		return err
	}
	defer w.viewLocks.Lock(r.ID)()
	return w.planView(r, user).PrepareData()
}

func cacheDir(preview bool) string {
	if preview {
		return "preview-cache"
	}
	return "cache"
}

// Build returns the spec that builds an unpacked release. The release's files belong to the app's
// user until [Workspace.SealRelease]. sealed has the build's encrypted secrets.
func (w *Workspace) Build(ctx context.Context, r *catalog.Release, sealed []byte) (runner.Spec, error) {
	m := r.Manifest
	user, err := w.userOf(ctx, r.App, r.Preview != "")
	if err != nil {
		return runner.Spec{}, err
	}
	dir, cache := w.ReleaseDir(r.App, r.ID), w.path(r.App, cacheDir(r.Preview != ""))
	if err := ensureOwned(cache, user); err != nil {
		return runner.Spec{}, fmt.Errorf("prepare the build cache: %w", err)
	}
	if user != nil {
		if err := fstree.Chown(dir, fstree.Owner(*user)); err != nil {
			return runner.Spec{}, err
		}
	}
	env, err := w.environment(m, sealed)
	if err != nil {
		return runner.Spec{}, err
	}
	env["CACHE_DIR"], env["HOME"] = cache, filepath.Join(cache, homeDir)
	userName := w.nameUser(env, r.App)
	return runner.Spec{
		Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleBuild, Instance: m.Name.Default()},
		Command: m.Build, Dir: dir, Env: env.list(), User: user, UserName: userName,
		Reads: []string{w.path(r.App, "releases")}, Writes: []string{dir, cache}, Alone: user != nil && !w.hasTenants(r.App),
	}, nil
}

// environment layers the manifest's variables, and then each set of secrets,
// over a clean base.
func (w *Workspace) environment(m *manifest.Manifest, sealed ...[]byte) (environment, error) {
	env := environment{"PATH": w.cfg.Path, "LANG": cmp.Or(os.Getenv("LANG"), "C.UTF-8"), "TZ": cmp.Or(os.Getenv("TZ"), "UTC")}
	if m.IsContainer() {
		clear(env) // The image has its own base environment.
	} else if w.cfg.InPlace != nil {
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
		// Drop names that only a container can take. They may have been set before the
		// first deploy, or while the app was a container.
		if !m.IsContainer() {
			maps.DeleteFunc(secrets, func(key, _ string) bool { return name.CheckProcessVariable(key) != nil })
		}
		maps.Copy(env, secrets)
	}
	return env, nil
}
