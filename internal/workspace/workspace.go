// Package workspace gives each app its directories, its user and its environment.
//
// An app's directory is closed to all but the node and that app:
//
//	APP/releases/ID     read-only once built
//	APP/data/NAME.ID    an instance's $DATA_DIR
//	APP/cache           its builds' $CACHE_DIR
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/keys"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/route"
	"github.com/torpor-host/torpor/internal/runner"
)

// homeDir is $HOME, below a data or cache directory.
const homeDir = ".home"

// Config configures a [Workspace].
type Config struct {
	Dir           string
	Users         *Users // nil runs every app as the node's own user
	Keys          *keys.Keys
	Site          route.Site
	Path          string // apps' $PATH
	ControlSocket string
	// InPlace, unless nil, replaces every release's directory and clean environment.
	InPlace *InPlace
}

// InPlace runs an app where it is, as its caller would.
type InPlace struct {
	Dir string
	Env []string
}

// Workspace is the part of a node's state that apps work in.
type Workspace struct {
	cfg      Config
	prepared sync.Map // name.App to *runner.User, for apps whose directories are made
}

// Open makes the workspace's directory if need be.
func Open(cfg Config) (*Workspace, error) {
	return &Workspace{cfg: cfg}, ensureDir(cfg.Dir, 0o711)
}

func (w *Workspace) path(app name.App, elem ...string) string {
	return filepath.Join(w.cfg.Dir, string(app), filepath.Join(elem...))
}

// ReleaseDir returns where a release's files are.
func (w *Workspace) ReleaseDir(app name.App, id name.ID) string {
	if w.cfg.InPlace != nil {
		return w.cfg.InPlace.Dir
	}
	return w.path(app, "releases", id.String())
}

// DataDir returns an instance's data directory, which its first launch makes.
func (w *Workspace) DataDir(instance name.Instance, id name.ID) string {
	local := instance.Local()
	if local == "" {
		local = "default"
	}
	return w.path(instance.App(), "data", local+"."+id.String())
}

// prepare makes an app's directories and returns its user.
func (w *Workspace) prepare(ctx context.Context, app name.App) (*runner.User, error) {
	if user, ok := w.prepared.Load(app); ok {
		return user.(*runner.User), nil
	}
	user, err := w.cfg.Users.of(ctx, app)
	if err != nil {
		return nil, err
	}
	if err := ensureDir(w.path(app), 0o710); err != nil {
		return nil, err
	}
	if user != nil {
		if err := os.Chown(w.path(app), -1, user.GID); err != nil {
			return nil, fmt.Errorf("give %s a user of its own, which --run-as-self does without: %w", app, err)
		}
	}
	// Some runtimes list every directory above their own. Only this app gets here.
	err = errors.Join(ensureDir(w.path(app, "releases"), 0o755), ensureDir(w.path(app, "data"), 0o711))
	if err != nil {
		return nil, err
	}
	w.prepared.Store(app, user)
	return user, nil
}

// NewRelease makes an empty directory for a release.
func (w *Workspace) NewRelease(ctx context.Context, app name.App, id name.ID) (string, error) {
	if _, err := w.prepare(ctx, app); err != nil {
		return "", err
	}
	dir := w.ReleaseDir(app, id)
	return dir, ensureDir(dir, 0o755)
}

// SealRelease makes a release's files read-only and durable.
func (w *Workspace) SealRelease(ctx context.Context, app name.App, id name.ID) error {
	user, err := w.prepare(ctx, app)
	if err != nil {
		return err
	}
	return bundle.Seal(w.ReleaseDir(app, id), (*bundle.Owner)(user))
}

// Apps returns the apps that have a directory.
func (w *Workspace) Apps() ([]name.App, error) {
	entries, err := os.ReadDir(w.cfg.Dir)
	var apps []name.App
	for _, e := range entries {
		if app, err := name.ParseApp(e.Name()); err == nil {
			apps = append(apps, app)
		}
	}
	return apps, err
}

// Prune deletes an app's releases other than keep. With none to keep it also
// deletes the build cache and, unless data remains, the app's directory.
// Nothing may be shipping or running what it deletes.
func (w *Workspace) Prune(app name.App, keep []name.ID) error {
	entries, err := os.ReadDir(w.path(app, "releases"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, e := range entries {
		if id, failure := name.ParseID(e.Name()); failure == nil && !slices.Contains(keep, id) {
			err = errors.Join(err, bundle.Remove(w.path(app, "releases", e.Name())))
		}
	}
	if len(keep) > 0 {
		return err
	}
	w.prepared.Delete(app)
	err = errors.Join(err, bundle.Remove(w.path(app, "cache")))
	for _, dir := range []string{"releases", "data", ""} {
		_ = syscall.Rmdir(w.path(app, dir)) // It fails, as it should, unless the directory is empty.
	}
	return err
}

// ensureDir makes a directory if need be, and sets its mode whatever the umask.
func ensureDir(path string, mode fs.FileMode) error {
	if err := os.Mkdir(path, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, mode)
}

// ensureOwned makes dir, with a home directory in it, and sees that it belongs
// to user. It may not, if the node once ran with --run-as-self.
func ensureOwned(dir string, user *runner.User) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	owner := bundle.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	if user != nil {
		owner = bundle.Owner(*user)
	}
	// Neither call follows a link that the app may have put there.
	home := filepath.Join(dir, homeDir)
	if err := os.Mkdir(home, 0o700); err == nil && user != nil {
		if err := os.Lchown(home, owner.UID, owner.GID); err != nil {
			return err
		}
	}
	info, err := os.Lstat(dir)
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) == owner.UID {
		return err
	}
	return bundle.Chown(dir, owner)
}
