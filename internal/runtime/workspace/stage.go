package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// NewSeed makes an empty seed, and returns its directory.
func (w *Workspace) NewSeed(ctx context.Context, app name.App) (name.ID, string, error) {
	if _, err := w.userOf(ctx, app, false); err != nil {
		return 0, "", err
	}
	id := name.NewID()
	w.seeds.Store(id.String(), time.Now())
	return id, w.seedDir(app, id), os.MkdirAll(w.seedDir(app, id), 0o700)
}

// ReplaceData atomically exchanges an instance's data directory with a seed, so the old
// data ends up in the seed. No launch of the instance may be running.
func (w *Workspace) ReplaceData(ctx context.Context, r catalog.Resolved, id name.ID) error {
	seed, data := w.seedDir(r.Name.App(), id), w.DataDir(r.Name, r.ID)
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	if err == nil && !r.Release.Manifest.HasContainerData() { // A container's files keep their own owners.
		err = errors.Join(fstree.Chown(seed, ownerOf(user)), os.Chmod(seed, 0o700))
	}
	if err = errors.Join(err, fstree.Sync(seed), context.Cause(ctx)); err != nil {
		return err
	}
	if err = exchange(seed, data); errors.Is(err, fs.ErrNotExist) {
		err = os.Rename(seed, data)
	}
	if err != nil {
		return &os.LinkError{Op: "exchange", Old: seed, New: data, Err: err}
	}
	_ = fstree.SyncDir(filepath.Dir(data)) // The exchange has happened, so an error here must not make the caller undo its records.
	return nil
}

// LendSeed makes an instance's user the owner of a seed, and returns that user.
// A nil user means the node's user.
func (w *Workspace) LendSeed(ctx context.Context, r catalog.Resolved, id name.ID) (*runner.User, error) {
	seed := w.seedDir(r.Name.App(), id)
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	if err != nil {
		return nil, err
	}
	// Mode 0711 lets the user reach this seed by name without listing the others, as with data directories.
	return user, errors.Join(os.Chmod(seed, 0o700), fstree.Chown(seed, ownerOf(user)), os.Chmod(filepath.Dir(seed), 0o711))
}

// DropData removes an instance's data directory atomically, by renaming it into
// a new seed. It returns the seed.
func (w *Workspace) DropData(ctx context.Context, r catalog.Resolved) (name.ID, error) {
	id, dir, err := w.NewSeed(ctx, r.Name.App())
	if err != nil {
		return 0, err
	}
	data := w.DataDir(r.Name, r.ID)
	return id, errors.Join(os.Rename(data, filepath.Join(dir, "dropped")), fstree.SyncDir(filepath.Dir(data)))
}

// MakeData makes an instance's data directory, if it has none.
func (w *Workspace) MakeData(ctx context.Context, r catalog.Resolved) error {
	_, err := w.baseSpec(ctx, r)
	return err
}

// ReadyForContainer prepares a seed whose files came without owners. They get the
// owner of the files in the instance's current data directory.
func (w *Workspace) ReadyForContainer(i *catalog.Instance, id name.ID) error {
	seed := w.seedDir(i.Name.App(), id)
	entries, err := readDir(w.DataDir(i.Name, i.ID))
	if len(entries) > 0 && os.Geteuid() == 0 {
		var info fs.FileInfo
		if info, err = entries[0].Info(); err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			err = fstree.Chown(seed, fstree.Owner{UID: int(stat.Uid), GID: int(stat.Gid)})
		}
	}
	return errors.Join(err, os.Chmod(seed, openDirMode))
}
