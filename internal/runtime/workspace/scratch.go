package workspace

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Scratch is [Workspace.Server] for a launch that has a seed in place of the instance's data directory. The launch
// cannot act as the instance: its token is not valid, it is offline, and it gets no access to the real data.
//
// The caller must call done once the launch is gone, even after an error, and must then remove the seed.
// If the node dies first, the next sweeps delete what is left.
func (w *Workspace) Scratch(ctx context.Context, r catalog.Resolved, seed name.ID) (_ runner.Spec, done func(), err error) {
	standIn := *r.Instance
	standIn.ID = seed
	r.Instance = &standIn
	w.scratches.Store(seed, true)
	done = func() {
		if r.Release.Manifest.NeedsView() {
			_ = fstree.Remove(w.appDir(r)) // The next pruning removes a view that stays.
		}
		w.scratches.Delete(seed)
	}
	if !r.Release.Manifest.IsContainer() { // A container's files keep their own owners.
		if _, err := w.LendSeed(ctx, r, seed); err != nil {
			return runner.Spec{}, done, err
		}
	}
	spec, err := w.Server(ctx, r)
	spec.Listen, spec.Port = "", 0
	spec.Reach = runner.Reach{}
	spec.Offline = true
	spec.Alone = false
	return spec, done, err
}

func (w *Workspace) isScratch(id name.ID) bool {
	_, is := w.scratches.Load(id)
	return is
}

// Variables returns the variables that an instance's manifest and secrets give its launches, as NAME=VALUE.
func (w *Workspace) Variables(r catalog.Resolved) ([]string, error) {
	env, err := w.environment(r.Release.Manifest, r.AppSecrets.Live, r.OwnSecrets.Live)
	return env.list(), err
}
