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

// maintenanceLock lets one backup, key rotation or invitation run at a time.
type maintenanceLock struct {
	mu       sync.Mutex // guards the fields below
	busy     bool
	deferred []*catalog.Release // releases that were pruned while the lock was held; a backup may be reading their files
}

func (c *Control) lockForMaintenance() (end func(), _ error) {
	u := &c.maintenance
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.busy {
		return nil, fault.Conflict.Errorf("a backup or a rotation of keys is under way: try again when that has ended")
	}
	u.busy = true
	return func() {
		u.mu.Lock()
		pruned := u.deferred
		u.busy, u.deferred = false, nil
		u.mu.Unlock()
		if err := c.removeReleases(pruned); err != nil {
			c.cfg.Log.Warn("old releases could not be pruned", "error", err)
		}
	}, nil
}

// removeReleases deletes the files of releases that have left the catalog. During a backup it leaves that
// until the backup ends. After a crash, the files are deleted at the node's next start.
func (c *Control) removeReleases(pruned []*catalog.Release) (err error) {
	u := &c.maintenance
	u.mu.Lock()
	if u.busy {
		u.deferred, pruned = append(u.deferred, pruned...), nil
	}
	u.mu.Unlock()
	for _, r := range pruned {
		err = errors.Join(err, c.cfg.Files.RemoveRelease(r))
	}
	return err
}

// Backup writes the node's own state as it is at one moment. It leaves out instances' data, logs, build
// caches, images, and releases that this node has not fetched. No app can be removed meanwhile.
func (c *Control) Backup(ctx context.Context, w io.Writer) error {
	end, err := c.lockForMaintenance()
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
			// A node that is restored from the backup must know which instances had data,
			// so that it notices if that data is missing.
			c.cfg.Data.LookForNewData()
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
	// Distrust also rejects everything that the old root keys signed. Use it after a key has leaked.
	Distrust bool `json:"distrust,omitzero"`
}

// Rotated is the result of a [Rotation].
type Rotated struct {
	Signed int `json:"signed"` // how many records were signed again
	Sealed int `json:"sealed"` // how many scopes' secrets were encrypted again
}

// RotateKeys replaces the keys that sign records and encrypt secrets. No
// secret's value changes, so no app restarts.
func (c *Control) RotateKeys(ctx context.Context, r Rotation) (done Rotated, err error) {
	end, err := c.lockForMaintenance()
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
