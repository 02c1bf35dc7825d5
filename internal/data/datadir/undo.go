package datadir

import (
	"cmp"
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Undo restores the snapshots from before a failed first run, whose launches must all have ended. It changes
// nothing if the first run may have written to something that the snapshots do not cover. It also changes
// nothing if others may have written to a covered dependency, unless the manifest asks for a restore.
//
// On success Undo calls restored, which must record the data's new version. No copy is made until
// restored returns, or the copy would be labelled with the release that failed.
func (rs *Restorer) Undo(ctx context.Context, r catalog.Resolved, firstRun name.ID, restored func()) error {
	id, err := rs.repos.snapshotOf(ctx, r, firstRun)
	if id == 0 {
		return cmp.Or(err, errors.New("no snapshot was taken"))
	}
	plan, err := rs.Plan(ctx, r, Moment{Snapshot: id})
	if err != nil {
		return err
	}
	if gaps := plan.Gaps(); gaps != "" {
		return fault.Conflict.Errorf("its snapshot does not cover %s", gaps)
	}
	for _, dependency := range plan.Parts[1:] {
		if use := otherUse(dependency.Resolved); use != "" && r.Release.Manifest.Deploy.OnFailure != manifest.Restore {
			return fault.Conflict.Errorf("its dependency %s %s, and so may have had writes since that a restore would lose", dependency.Name, use)
		}
	}
	if err := rs.stager.StageAll(ctx, plan.Parts); err != nil {
		return err
	}
	defer rs.stager.DiscardAll(plan.Parts)
	locks, err := rs.groups.Lock(ctx, plan.Instances()[1:])
	if err != nil {
		return err
	}
	defer locks.Unlock()
	return rs.replace(ctx, plan.Parts, append(Locks{undoLock(restored)}, locks...), true)
}

// otherUse describes, in a phrase, how a dependency gets work from anywhere but its dependent, or returns "".
func otherUse(dependency catalog.Resolved) string {
	m := dependency.Release.Manifest
	for _, port := range m.TCP {
		if _, published := port.Address(); published && dependency.Name.IsDefault() {
			return "has a published port"
		}
	}
	switch {
	case m.HasHosts():
		return "takes visitors (public = false turns that off)"
	case len(m.Schedules)+len(m.Workers) > 0 || m.KeepsTime():
		return "has schedules or workers of its own"
	}
	return ""
}

// undoLock is the [Lock] on the instance that is being undone. Its lifecycle
// already keeps it from running until the function is called.
type undoLock func()

func (undoLock) DataVersion() rollout.DataVersion { return rollout.DataVersion{} }
func (undoLock) Unlock()                          {}

func (restored undoLock) Replace(_ context.Context, _ rollout.DataVersion, swap func() error) error {
	if err := swap(); err != nil {
		return err
	}
	restored()
	return nil
}
