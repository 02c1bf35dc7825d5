package control

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// State is the node's directory, as [statedir.State] documents it.
type State interface {
	Backup(ctx context.Context, w io.Writer, still func(snapshot func() error) ([]string, error)) error
	RotateKeys(distrust bool, rewrite func() error) error
}

// upkeep lets one backup or rotation run at a time.
type upkeep struct {
	mu     sync.Mutex // guards the rest
	busy   bool
	doomed []*catalog.Release // pruned meanwhile; a backup may be reading their files
}

func (c *Control) beginUpkeep() (end func(), _ error) {
	u := &c.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.busy {
		return nil, fault.Conflict.Errorf("a backup or a rotation of keys is under way: try again when that has ended")
	}
	u.busy = true
	return func() {
		u.mu.Lock()
		doomed := u.doomed
		u.busy, u.doomed = false, nil
		u.mu.Unlock()
		if err := c.removeReleases(doomed); err != nil {
			c.cfg.Log.Warn("old releases could not be pruned", "error", err)
		}
	}, nil
}

// removeReleases deletes the files of releases that have left the catalog, now
// or after a backup. After a crash, Tidy does this.
func (c *Control) removeReleases(doomed []*catalog.Release) (err error) {
	u := &c.upkeep
	u.mu.Lock()
	if u.busy {
		u.doomed, doomed = append(u.doomed, doomed...), nil
	}
	u.mu.Unlock()
	for _, r := range doomed {
		err = errors.Join(err, c.cfg.Files.RemoveRelease(r))
	}
	return err
}

// Backup writes the node's own state as it is at one moment: all but instances'
// data, logs, build caches, images, and the releases that it has not fetched. Apps cannot be removed meanwhile.
func (c *Control) Backup(ctx context.Context, w io.Writer) error {
	end, err := c.beginUpkeep()
	if err != nil {
		return err
	}
	defer end()
	var unlocks []func()
	defer func() {
		for _, unlock := range unlocks {
			unlock()
		}
	}()
	return c.cfg.State.Backup(ctx, w, func(snapshot func() error) (dirs []string, err error) {
		err = c.cfg.Catalog.Update(ctx, func(*catalog.Tx) error {
			for _, app := range c.cfg.Catalog.Apps() {
				unlock, err := c.files.forShipping(app)
				if err != nil {
					return err
				}
				unlocks = append(unlocks, unlock)
				for _, r := range c.cfg.Catalog.Releases(app) {
					dirs = append(dirs, c.cfg.Workspace.ReleaseDir(app, r.ID))
				}
			}
			c.cfg.Data.LookForNewData() // A node restored from it must know which instances have data to miss.
			if err := c.cfg.Journal.Flush(ctx); err != nil {
				return err
			}
			return snapshot()
		})
		return dirs, err
	})
}

// Rotation asks for new keys.
type Rotation struct {
	// Distrust stops believing what the old root keys signed, as after a leak.
	Distrust bool `json:"distrust,omitzero"`
}

// Rotated is the result of a [Rotation].
type Rotated struct {
	Signed int `json:"signed"` // how many records have the new signature
	Sealed int `json:"sealed"` // how many scopes' secrets have the new seal
}

// RotateKeys replaces the keys that sign and seal. No value changes, so nothing restarts.
func (c *Control) RotateKeys(ctx context.Context, r Rotation) (done Rotated, err error) {
	end, err := c.beginUpkeep()
	if err != nil {
		return done, err
	}
	defer end()
	if err := c.checkKeysAreOwn(); err != nil {
		return done, err
	}
	err = c.cfg.State.RotateKeys(r.Distrust, func() error {
		return c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
			if done.Signed, err = c.cfg.Catalog.SignAgain(ctx, tx); err == nil {
				done.Sealed, err = c.sealAgain(tx)
			}
			return err
		})
	})
	return done, err
}

func (c *Control) sealAgain(tx *catalog.Tx) (scopes int, err error) {
	again := func(sealed []byte) []byte {
		if err != nil || len(sealed) == 0 {
			return sealed
		}
		var variables map[string]string
		if variables, err = c.cfg.Keys.Unseal(sealed); err == nil {
			sealed, err = c.cfg.Keys.Seal(variables)
		}
		return sealed
	}
	for _, app := range c.cfg.Catalog.Apps() {
		for scope, s := range c.cfg.Catalog.AllSecrets(app) {
			s.Live = again(s.Live)
			s.Staged = again(s.Staged)
			s.Earlier = slices.Clone(s.Earlier)
			for n := range s.Earlier {
				s.Earlier[n].Sealed = again(s.Earlier[n].Sealed)
			}
			tx.PutSecrets(scope, s)
			scopes++
		}
	}
	return scopes, err
}
