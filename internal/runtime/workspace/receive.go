package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// HasRelease reports whether a release's files are on this node.
func (w *Workspace) HasRelease(r *catalog.Release) (bool, error) {
	_, err := os.Lstat(w.ReleaseDir(r.App, r.ID))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// SendRelease writes a release's files for [Workspace.ReceiveRelease], unless they have changed since they were sealed.
func (w *Workspace) SendRelease(ctx context.Context, r *catalog.Release, to io.Writer) error {
	if r.Number != 0 { // A release with no number yet has only just been sealed.
		if err := w.Verify(ctx, r); err != nil {
			return err
		}
	}
	return bundle.WriteTar(to, w.ReleaseDir(r.App, r.ID))
}

// ReceiveRelease installs the files of a release that another node has built, just as a local build would
// have left them. The files appear atomically, and only if they match the release's digest.
func (w *Workspace) ReceiveRelease(ctx context.Context, r *catalog.Release, from io.Reader) (err error) {
	user, err := w.userOf(ctx, r.App, r.Preview != "")
	if err != nil {
		return err
	}
	draft := w.path(r.App, "releases", w.draftPrefix+name.NewID().String())
	if err := ensureDir(draft, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fstree.Remove(draft)) }()
	if _, err := bundle.ExtractTar(from, draft); err != nil {
		return err
	}
	if digest, err := bundle.Digest(ctx, draft); err != nil {
		return err
	} else if digest != r.Sealed {
		return errors.New("the files do not match the release's digest: deploy it again")
	}
	if err := errors.Join(os.Chmod(draft, 0o755), fstree.Seal(draft, (*fstree.Owner)(user))); err != nil {
		return err
	}
	if err := os.Rename(draft, w.ReleaseDir(r.App, r.ID)); err != nil {
		return err
	}
	w.verified.Store(r.ID, true)
	return fstree.SyncDir(filepath.Dir(draft))
}

// Releases returns the ids of an app's releases that have a directory on this node.
func (w *Workspace) Releases(app name.App) (ids []name.ID, _ error) {
	entries, err := readDir(w.path(app, "releases"))
	for _, e := range entries {
		if id, err := name.ParseID(e.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// sweepReceived deletes the releases that earlier node processes had only partly received.
func (w *Workspace) sweepReceived(app name.App) error {
	entries, err := readDir(w.path(app, "releases"))
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), draftPrefix) && !strings.HasPrefix(e.Name(), w.draftPrefix) {
			err = errors.Join(err, fstree.Remove(w.path(app, "releases", e.Name())))
		}
	}
	return err
}
