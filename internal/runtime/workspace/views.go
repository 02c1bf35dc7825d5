package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/overlay"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// A view has its final name only while it is complete. It has one of these
// prefixes while it is being built or deleted.
const (
	draftPrefix = "draft-"
	trashPrefix = "trash-"
)

// Prepare does the slow work that a release's first run on an instance needs:
// it verifies the files and builds the view.
func (w *Workspace) Prepare(ctx context.Context, r catalog.Resolved) error {
	if err := w.verifyOnce(ctx, r.Release); err != nil {
		return err
	}
	if _, err := w.readOnlyMounts(r.Release.Manifest); err != nil {
		return err
	}
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	if err == nil && r.Release.Manifest.NeedsView() {
		err = w.ensureView(ctx, r, user)
	}
	return err
}

// appDir returns the directory that an instance's launches start in.
func (w *Workspace) appDir(r catalog.Resolved) string {
	if !r.Release.Manifest.NeedsView() {
		return w.ReleaseDir(r.Name.App(), r.Release.ID)
	}
	return w.path(r.Name.App(), "views", r.Release.ID.String()+"."+r.ID.String())
}

func (w *Workspace) planView(r catalog.Resolved, user *runner.User) overlay.Plan {
	return overlay.Plan{
		Release: w.ReleaseDir(r.Name.App(), r.Release.ID), Data: w.DataDir(r.Name, r.ID),
		Manifest: r.Release.Manifest, Owner: ownerOf(user),
	}
}

// ensureView builds an instance's view, unless a view exists that was built for the same user.
func (w *Workspace) ensureView(ctx context.Context, r catalog.Resolved, user *runner.User) error {
	dir := w.appDir(r)
	defer w.viewLocks.Lock(r.ID)()
	switch info, err := os.Lstat(dir); {
	case err == nil && int(info.Sys().(*syscall.Stat_t).Gid) == ownerOf(user).GID:
		return nil
	case err == nil:
		if err := retire(dir); err != nil {
			return err
		}
	}
	draft := filepath.Join(filepath.Dir(dir), w.draftPrefix+name.NewID().String())
	err := w.planView(r, user).Build(ctx, draft)
	if err == nil {
		err = os.Rename(draft, dir)
	}
	if err != nil {
		return errors.Join(err, fstree.Remove(draft))
	}
	return nil
}

func retire(view string) error {
	err := os.Rename(view, filepath.Join(filepath.Dir(view), trashPrefix+name.NewID().String()))
	if errors.Is(err, fs.ErrNotExist) { // Another caller has retired the view.
		return nil
	}
	return err
}

// RetireViews quickly renames the unwanted views out of use. [Workspace.Sweep] deletes them later.
func (w *Workspace) RetireViews(app name.App, wanted func(release, instance name.ID) bool) error {
	entries, err := readDir(w.path(app, "views"))
	for _, e := range entries {
		first, second, _ := strings.Cut(e.Name(), ".")
		release, notRelease := name.ParseID(first)
		instance, notInstance := name.ParseID(second)
		if notRelease == nil && notInstance == nil && !wanted(release, instance) && !w.isScratch(instance) {
			err = errors.Join(err, retire(w.path(app, "views", e.Name())))
		}
	}
	return err
}

// Sweep deletes an app's retired views and abandoned seeds, and the views and
// releases that earlier node processes left incomplete.
func (w *Workspace) Sweep(app name.App) error {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	entries, err := readDir(w.path(app, "views"))
	for _, e := range entries {
		n := e.Name()
		if strings.HasPrefix(n, trashPrefix) || strings.HasPrefix(n, draftPrefix) && !strings.HasPrefix(n, w.draftPrefix) {
			err = errors.Join(err, fstree.Remove(w.path(app, "views", n)))
		}
	}
	return errors.Join(err, w.sweepSeeds(app), w.sweepReceived(app))
}

// readDir is [os.ReadDir], except that a missing directory counts as empty.
func readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
