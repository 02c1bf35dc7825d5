// Package workspace gives each app its directories, its user and its environment.
//
// An app's directory is closed to all but the node and that app:
//
//	APP/releases/ID     read-only once built
//	APP/data/NAME.ID    an instance's $DATA_DIR
//	APP/views/RELEASE.ID  an instance's view of a release
//	APP/seeds/ID        what is to fill a data directory
//	APP/aside/...       data that newer data has superseded
//	APP/cache           its builds' $CACHE_DIR
//	APP/preview-cache   that of its previews' builds
package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/singleflight"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// homeDir is $HOME, below a data or cache directory.
	homeDir = ".home"
	// defaultName begins the name of a default instance's data directory.
	defaultName = "default"
)

// Config configures a [Workspace].
type Config struct {
	Dir           string
	Users         *Users // nil runs every app as the node's own user
	Keys          *keys.Keys
	Site          route.Site
	Path          string // apps' $PATH
	ControlSocket string
	// ContainerSocket is the control socket again, in a directory that has nothing else.
	ContainerSocket string
	AllowMounts     []string // the directories that mounts may be in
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

	verified  sync.Map // of the ids of releases whose files have matched their digest
	verifying singleflight.Group

	seeds       sync.Map   // when each of this node's was made, by name
	draftPrefix string     // of the views and releases that this node is making
	viewLocks   wait.Locks // by instance
	sweeping    sync.Mutex // held while releases or views are deleted
}

// Open makes the workspace's directory if need be.
func Open(cfg Config) (*Workspace, error) {
	return &Workspace{cfg: cfg, draftPrefix: draftPrefix + name.NewID().String()}, ensureDir(cfg.Dir, 0o711)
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
	return w.path(instance.App(), "data", cmp.Or(instance.Local(), defaultName)+"."+id.String())
}

// hasTenants reports whether an app may have data other than one default instance's.
func (w *Workspace) hasTenants(app name.App) bool {
	dir, err := os.Open(w.path(app, "data"))
	if err != nil {
		return true
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(2) // With none, the error is io.EOF.
	return len(names) > 1 || len(names) == 1 && !strings.HasPrefix(names[0], defaultName+".")
}

// userOf returns the user that an app's launches run as. Its previews have one
// of their own, in the same group, which may read its releases but not its data.
func (w *Workspace) userOf(ctx context.Context, app name.App, preview bool) (*runner.User, error) {
	user, err := w.prepare(ctx, app)
	if err != nil || user == nil || !preview {
		return user, err
	}
	own, err := w.cfg.Users.of(ctx, name.App(app.Previews()))
	if err != nil {
		return nil, err
	}
	return &runner.User{UID: own.UID, GID: user.GID}, nil
}

func ownerOf(user *runner.User) fstree.Owner {
	if user == nil {
		return fstree.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	}
	return fstree.Owner(*user)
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
	err = errors.Join(ensureDir(w.path(app, "releases"), 0o755), ensureDir(w.path(app, "data"), 0o711), ensureDir(w.path(app, "views"), 0o755))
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
// deletes the build caches and views and, unless data remains, the app's directory.
// Nothing may be shipping or running what it deletes.
func (w *Workspace) Prune(app name.App, keep []name.ID) error {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	entries, err := readDir(w.path(app, "releases"))
	for _, e := range entries {
		if id, failure := name.ParseID(e.Name()); failure == nil && !slices.Contains(keep, id) {
			err = errors.Join(err, fstree.Remove(w.path(app, "releases", e.Name())))
		}
	}
	if len(keep) > 0 {
		return err
	}
	w.prepared.Delete(app)
	for _, dir := range []string{cacheDir(false), cacheDir(true), "views", "seeds"} {
		err = errors.Join(err, fstree.Remove(w.path(app, dir)))
	}
	for _, dir := range []string{"releases", "data", "aside", ""} {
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
	owner := ownerOf(user)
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
	return fstree.Chown(dir, owner)
}
