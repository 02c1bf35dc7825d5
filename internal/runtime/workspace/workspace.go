// Package workspace gives each app its directories, its user and its environment. Read
// spec.go first: it turns a release and an instance into a [runner.Spec].
//
// Only the node and the app itself can enter an app's directory:
//
//	APP/releases/ID       a release's files, read-only once built
//	APP/data/NAME.ID      an instance's $DATA_DIR
//	APP/views/RELEASE.ID  an instance's view of a release
//	APP/seeds/ID          files that are staged to become a data directory
//	APP/aside/...         old data that newer data has superseded
//	APP/cache             the $CACHE_DIR of builds
//	APP/preview-cache     the $CACHE_DIR of previews' builds
//	APP/git               the repositories that receive pushes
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

	"github.com/torpor-host/torpor/internal/core/manifest"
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
	// ContainerSocket is a second control socket, alone in its directory so that containers can mount it.
	ContainerSocket string
	AllowMounts     []string // the directories that mounts may be in
	AllowPowers     []manifest.Power
	// InPlace, unless nil, is used instead of every release's directory and the clean environment.
	InPlace *InPlace
}

// InPlace runs an app from its source directory, with its caller's environment.
type InPlace struct {
	Dir string
	Env []string
}

// Workspace is the part of a node's state that apps work in.
type Workspace struct {
	cfg      Config
	prepared sync.Map // prepared maps a name.App to its *runner.User, once the app's directories exist.

	verified  sync.Map // verified has the IDs of the releases whose files have matched their digest.
	verifying singleflight.Group

	seeds       sync.Map   // seeds maps the name of each seed that this process created to its time.Time.
	scratches   sync.Map   // scratches has the name.ID of each seed that serves as a data directory; see [Workspace.Scratch].
	draftPrefix string     // draftPrefix marks the views and releases that this process is building.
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

// DataDir returns the path of an instance's data directory. The instance's first launch creates it.
func (w *Workspace) DataDir(instance name.Instance, id name.ID) string {
	if w.isScratch(id) {
		return w.seedDir(instance.App(), id)
	}
	return w.path(instance.App(), "data", cmp.Or(instance.Local(), defaultName)+"."+id.String())
}

// hasTenants reports whether an app may have any data besides that of its default instance.
func (w *Workspace) hasTenants(app name.App) bool {
	dir, err := os.Open(w.path(app, "data"))
	if err != nil {
		return true
	}
	defer func() { _ = dir.Close() }()
	names, _ := dir.Readdirnames(2) // An empty directory gives io.EOF.
	return len(names) > 1 || len(names) == 1 && !strings.HasPrefix(names[0], defaultName+".")
}

// userOf returns the user that an app's launches run as. The app's previews share a second user
// in the same group, so they can read the app's releases but not its data.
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
	// The releases and views are listable because some runtimes list every
	// directory above their own. Only this app can get that far.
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

// Prune deletes an app's releases except those in keep. If keep is empty, it also deletes the build caches, the
// repositories, the views and, unless data remains, the app's directory. The deleted releases must not be building or running.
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
	for _, dir := range []string{cacheDir(false), cacheDir(true), "views", "seeds", repositoriesDir} {
		err = errors.Join(err, fstree.Remove(w.path(app, dir)))
	}
	for _, dir := range []string{"releases", "data", "aside", ""} {
		_ = syscall.Rmdir(w.path(app, dir)) // Rmdir fails unless the directory is empty, which is what is wanted.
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

// ensureOwned creates dir, with a home directory in it, and makes user its owner. An existing
// directory may have another owner if the node once ran with --run-as-self.
func ensureOwned(dir string, user *runner.User) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	owner := ownerOf(user)
	// Neither call follows a symbolic link that the app may have put there.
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
