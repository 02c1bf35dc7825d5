package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// noteSuffix turns the name of a directory that has been set aside into the name of its note.
const noteSuffix = ".note"

// Aside is a data directory that has been set aside.
type Aside struct {
	Instance name.Instance
	ID       name.ID
	At       time.Time
	Dir      string
	Note     []byte // as given to [Workspace.SetAside]; nil if there is none
}

// SetAside renames an instance's data directory to a place where nothing uses it, and keeps a note with it.
func (w *Workspace) SetAside(i *catalog.Instance, epoch uint64, note []byte) error {
	data := w.DataDir(i.Name, i.ID)
	aside := w.path(i.Name.App(), "aside", fmt.Sprintf("%s.%d.%d", filepath.Base(data), epoch, time.Now().UnixMilli()))
	if err := ensureDir(filepath.Dir(aside), 0o700); err != nil {
		return err
	}
	_ = os.WriteFile(aside+noteSuffix, note, 0o600) // A full disk must not keep the directory in place, and it is kept without a note too.
	return errors.Join(os.Rename(data, aside), fstree.SyncDir(filepath.Dir(data)), fstree.SyncDir(filepath.Dir(aside)))
}

// Asides lists the directories that have been set aside.
func (w *Workspace) Asides() (all []Aside, _ error) {
	apps, err := w.Apps()
	for _, app := range apps {
		entries, failure := readDir(w.path(app, "aside"))
		err = errors.Join(err, failure)
		for _, e := range entries {
			if a, ok := parseAside(app, e.Name()); ok && e.IsDir() {
				a.Dir = w.path(app, "aside", e.Name())
				a.Note, _ = os.ReadFile(a.Dir + noteSuffix) // The note may be missing.
				all = append(all, a)
			}
		}
	}
	return all, err
}

// parseAside reads a name of the form NAME.ID.EPOCH.MILLISECONDS.
func parseAside(app name.App, base string) (a Aside, ok bool) {
	parts := strings.Split(base, ".")
	if len(parts) != 4 {
		return a, false
	}
	id, badID := name.ParseID(parts[1])
	at, badTime := strconv.ParseInt(parts[3], 10, 64)
	a = Aside{Instance: name.Instance(string(app) + "/" + parts[0]), ID: id, At: time.UnixMilli(at).UTC()}
	if parts[0] == defaultName {
		a.Instance = app.Default()
	}
	return a, badID == nil && badTime == nil
}

// DeleteAside deletes a directory that was set aside. A crash leaves all of it listed, or none.
func (w *Workspace) DeleteAside(ctx context.Context, a Aside) error {
	id, seed, err := w.NewSeed(ctx, a.Instance.App())
	if err != nil {
		return err
	}
	if err = os.Rename(a.Dir, filepath.Join(seed, "aside")); err == nil {
		err = fstree.Remove(a.Dir + noteSuffix)
	}
	return errors.Join(err, w.RemoveSeed(a.Instance.App(), id))
}
