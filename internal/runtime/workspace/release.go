package workspace

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/runtime/overlay"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// SealRelease makes a release's files read-only and durable, checks them against
// its manifest, and returns their digest.
func (w *Workspace) SealRelease(ctx context.Context, r *catalog.Release) (string, error) {
	user, err := w.userOf(ctx, r.App, r.Preview != "")
	if err != nil {
		return "", err
	}
	dir := w.ReleaseDir(r.App, r.ID)
	if err := fstree.Seal(dir, (*fstree.Owner)(user)); err != nil {
		return "", err
	}
	if err := overlay.Check(dir, r.Manifest); err != nil {
		return "", err
	}
	return bundle.Digest(ctx, dir)
}

// Verify checks that a release's files are as they were sealed.
func (w *Workspace) Verify(ctx context.Context, r *catalog.Release) error {
	if w.cfg.InPlace != nil {
		return nil
	}
	digest, err := bundle.Digest(ctx, w.ReleaseDir(r.App, r.ID))
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		err = fault.Conflict.Errorf("the files of %s cannot be checked against its digest: %w", r.Number, err)
	case digest != r.Sealed:
		err = fault.Conflict.Errorf("the files of %s in %s no longer match its digest: deploy it again", r.Number, w.ReleaseDir(r.App, r.ID))
	default:
		w.verified.Store(r.ID, true)
		return nil
	}
	w.verified.Delete(r.ID)
	return err
}

// verifyOnce is Verify, unless that has succeeded since the node started.
func (w *Workspace) verifyOnce(ctx context.Context, r *catalog.Release) error {
	if _, ok := w.verified.Load(r.ID); ok {
		return nil
	}
	_, err, _ := w.verifying.Do(r.ID.String(), func() (any, error) { return nil, w.Verify(ctx, r) })
	return err
}

// RemoveRelease deletes a release's files. Nothing may be running them.
func (w *Workspace) RemoveRelease(r *catalog.Release) error {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	w.verified.Delete(r.ID)
	return fstree.Remove(w.path(r.App, "releases", r.ID.String()))
}
