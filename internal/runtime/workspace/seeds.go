package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// seedLife is how long a seed waits for the promotion that uses it.
const seedLife = 24 * time.Hour

func (w *Workspace) seedDir(app name.App, id name.ID) string {
	return w.path(app, "seeds", id.String())
}

// AddSeed unpacks an uploaded bundle as a seed, to fill a data directory later.
func (w *Workspace) AddSeed(ctx context.Context, app name.App, r io.Reader, limits bundle.Limits) (name.ID, error) {
	id, dir, err := w.NewSeed(ctx, app)
	if err != nil {
		return 0, err
	}
	if _, err = bundle.Unpack(r, dir, limits); err == nil {
		err = fstree.Sync(dir)
	}
	if err != nil {
		return 0, errors.Join(err, fstree.Remove(dir))
	}
	return id, nil
}

// RemoveSeed deletes what is left of a seed.
func (w *Workspace) RemoveSeed(app name.App, id name.ID) error {
	defer w.seeds.Delete(id.String())
	return fstree.Remove(w.seedDir(app, id))
}

// CheckEmpty refuses an instance whose data directory has any file, other than in $HOME.
func (w *Workspace) CheckEmpty(i *catalog.Instance) error {
	dir := w.DataDir(i.Name, i.ID)
	return filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) || path == filepath.Join(dir, homeDir):
			return fs.SkipDir
		case err != nil || e.IsDir():
			return err
		}
		return fault.Conflict.Errorf("%s has data, such as %s, so --seed was refused and nothing was deployed: leave it out", i.Name, path)
	})
}

// PlantSeed renames a seed's files into an instance's data directory, which must be empty.
func (w *Workspace) PlantSeed(ctx context.Context, i *catalog.Instance, id name.ID) error {
	seed, data := w.seedDir(i.Name.App(), id), w.DataDir(i.Name, i.ID)
	entries, err := os.ReadDir(seed)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound.Errorf("there is no seed %s: upload it again", id)
	}
	user, noUser := w.userOf(ctx, i.Name.App(), i.IsPreview())
	if err := errors.Join(err, noUser, w.CheckEmpty(i)); err != nil {
		return err
	}
	if err := fstree.Chown(seed, ownerOf(user)); err != nil {
		return err
	}
	if _, err := os.Lstat(data); errors.Is(err, fs.ErrNotExist) {
		return errors.Join(os.Rename(seed, data), fstree.SyncDir(filepath.Dir(data)))
	}
	for _, e := range entries { // Keep the directory itself, since a launch may have it open.
		to := filepath.Join(data, e.Name())
		if e.Name() != homeDir {
			err = errors.Join(err, removeEmptyDirs(to), os.Rename(filepath.Join(seed, e.Name()), to))
		}
	}
	return errors.Join(err, fstree.SyncDir(data))
}

// removeEmptyDirs removes a tree of empty directories. It fails if it finds a
// file, which a running app may just have written.
func removeEmptyDirs(dir string) error {
	root, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	var dirs []string
	err = fs.WalkDir(root.FS(), filepath.Base(dir), func(path string, e fs.DirEntry, err error) error {
		dirs = append(dirs, path)
		if err == nil && !e.IsDir() {
			return fs.ErrExist
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for n := len(dirs) - 1; n >= 0 && err == nil; n-- {
		err = root.Remove(dirs[n])
	}
	return err
}

func (w *Workspace) sweepSeeds(app name.App) error {
	entries, err := readDir(w.path(app, "seeds"))
	for _, e := range entries {
		if w.isStale(e.Name()) {
			w.seeds.Delete(e.Name())
			err = errors.Join(err, fstree.Remove(w.path(app, "seeds", e.Name())))
		}
	}
	return err
}

// isStale reports whether a seed is abandoned. It goes by when this process created the seed,
// because a restore gives the directory the modification time of the restored data.
func (w *Workspace) isStale(seed string) bool {
	made, ours := w.seeds.Load(seed)
	return !ours || time.Since(made.(time.Time)) > seedLife
}
