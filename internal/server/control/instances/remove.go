package instances

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxKeptListed = 20

// RemoveInstance removes an instance, and waits until none of its launches runs. With deleteData it
// also deletes the instance's data. If the instance was removed before, deleteData deletes the data
// that was kept then. A preview's data, channel and releases are always deleted.
func (c *Controller) RemoveInstance(ctx context.Context, n name.Instance, deleteData bool) (types.Removed, error) {
	aborted, err := c.cfg.Releases.AbortPreviewShipments(ctx, n)
	if err != nil {
		return types.Removed{}, err
	}
	removed, err := c.removeInstance(ctx, n, deleteData, nil)
	shipped := slices.ContainsFunc(c.cfg.Catalog.Releases(n.App()), func(r *catalog.Release) bool { return r.Preview == n })
	if fault.KindOf(err) == fault.NotFound && (aborted || shipped) { // The preview was shipped, but had not been made yet.
		ctx = context.WithoutCancel(ctx)
		err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error { c.cfg.Releases.AbandonPreview(tx, n); return nil })
		return types.Removed{KeptData: []string{}}, errors.Join(err, c.cfg.Releases.Prune(ctx, n.App()))
	}
	return removed, err
}

// removeInstance removes an instance. If matches is not nil, it does so only if
// matches accepts the instance's record.
func (c *Controller) removeInstance(ctx context.Context, n name.Instance, deleteData bool, matches func(*catalog.Instance) bool) (types.Removed, error) {
	removed, err := c.remove(ctx, n.App(), deleteData, func(tx *catalog.Tx) ([]*catalog.Instance, []catalog.Tombstone, error) {
		r, missing := c.cfg.Lookup.Resolve(n)
		if matches != nil && (missing != nil || !matches(r.Instance)) {
			return nil, nil, missing
		}
		c.cfg.Releases.AbandonPreview(tx, n)
		if missing == nil {
			if dependent := c.cfg.Lookup.DependentOf(n); dependent != "" && !r.OwnsChannel() {
				return nil, nil, errNeeded(n, dependent)
			}
			if err := c.checkNotAuthServer(n); err != nil {
				return nil, nil, err
			}
			if !n.IsDefault() { // The default instance's secrets are the app's.
				tx.DeleteSecrets(n)
			}
			if r.OwnsChannel() {
				tx.DeleteChannel(n.App(), r.Channel)
			}
			return []*catalog.Instance{r.Instance}, nil, nil
		}
		kept := slices.DeleteFunc(c.cfg.Catalog.Tombstones(n.App()), func(l catalog.Tombstone) bool { return l.Instance != n })
		if !deleteData || len(kept) == 0 {
			return nil, nil, missing
		}
		return nil, kept, nil
	})
	if err != nil || matches != nil && removed.Instances == 0 {
		return removed, err
	}
	ctx = context.WithoutCancel(ctx)
	return removed, errors.Join(c.cfg.Releases.Prune(ctx, n.App()), c.removeDependencies(ctx, n, deleteData))
}

// RemoveApp removes all of an app's instances as RemoveInstance does, and also
// its releases, channels, secrets and settings.
func (c *Controller) RemoveApp(ctx context.Context, app name.App, deleteData bool) (types.Removed, error) {
	unlock, err := c.cfg.Releases.LockFilesForDeleting(app)
	if err != nil {
		return types.Removed{}, err
	}
	defer unlock()
	var instances []*catalog.Instance
	shipped := c.cfg.Catalog.Releases(app)
	removed, err := c.remove(ctx, app, deleteData, func(tx *catalog.Tx) ([]*catalog.Instance, []catalog.Tombstone, error) {
		cat := c.cfg.Catalog
		releases := cat.Releases(app)
		secrets := cat.AllSecrets(app)
		kept := cat.Tombstones(app)
		if len(releases)+len(secrets) == 0 && (!deleteData || len(kept) == 0) {
			return nil, nil, fault.NotFound.Errorf("there is no app %s", app)
		}
		if err := cmp.Or(c.checkUnneeded(app), c.checkNotAuthServer(app.Default())); err != nil {
			return nil, nil, err
		}
		for _, r := range releases {
			tx.DeleteRelease(r)
		}
		for channel := range cat.Channels(app) {
			tx.DeleteChannel(app, channel)
		}
		tx.PutNumbering(app, catalog.Numbering{})
		for scope := range secrets {
			tx.DeleteSecrets(scope)
		}
		if cat.Settings(app.Default()) != nil {
			tx.PutSettings(app.Default(), nil)
		}
		instances = cat.Instances(app)
		return instances, kept, nil
	})
	if err != nil {
		return types.Removed{}, err
	}
	for _, i := range instances {
		err = errors.Join(err, c.removeDependencies(context.WithoutCancel(ctx), i.Name, deleteData))
	}
	c.cfg.Releases.DropImages(shipped...)
	return removed, errors.Join(err, c.cfg.Workspace.Prune(app, nil))
}

// remove is the common part of removing an instance and an app. choose runs inside the
// catalog update, and may make deletions of its own. It returns the instances to remove, and
// the tombstones of earlier instances whose data deleteData covers too.
//
// A tombstone for each instance is committed before any file is touched, so
// after a crash the removal can be finished.
func (c *Controller) remove(ctx context.Context, app name.App, deleteData bool,
	choose func(*catalog.Tx) ([]*catalog.Instance, []catalog.Tombstone, error),
) (types.Removed, error) {
	ctx = context.WithoutCancel(ctx) // A user who hangs up must not leave the removal half done.
	var fresh []catalog.Tombstone
	var owners map[name.ID]bool
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		instances, kept, err := choose(tx)
		fresh, owners = nil, make(map[name.ID]bool)
		for _, i := range instances {
			if _, offer, _ := c.cfg.Catalog.Offer(i.Name); offer.Retry != nil {
				tx.DeleteRetry(i.Name)
			}
			if c.cfg.Catalog.Layers(i.Name).Instance != nil {
				tx.PutSettings(i.Name, nil)
			}
			tx.DeleteInstance(i.Name)
			fresh = append(fresh, catalog.Tombstone{Instance: i.Name, ID: i.ID, Node: i.Node, Epoch: i.Epoch, Removed: time.Now().UTC(), Delete: i.IsPreview()})
		}
		for _, l := range slices.Concat(kept, fresh) {
			l.Delete, owners[l.Node] = l.Delete || deleteData, true
			tx.PutTombstone(l)
		}
		return err
	})
	if err != nil {
		return types.Removed{}, err
	}
	removed := types.Removed{Instances: len(fresh), KeptData: []string{}}
	for _, reply := range c.calls.clear.CallAll(ctx, slices.Sorted(maps.Keys(owners)), removal{App: app, Tombstones: fresh, DeleteData: deleteData}) {
		removed.KeptData = append(removed.KeptData, reply.Answer...)
		if errors.Is(reply.Err, rpc.ErrSilent) {
			removed.Notice = fmt.Sprintf("%v: it does its part of the removal once it is back", reply.Err)
		} else {
			err = errors.Join(err, reply.Err)
		}
	}
	for _, l := range c.cfg.Catalog.Tombstones(app) {
		if l.Delete && !owners[l.Node] && removed.Notice == "" && deleteData {
			removed.Notice = fmt.Sprintf("node %s may still have data of %s, and deletes it once it is back", c.cfg.Lookup.NameOf(l.Node), l.Instance)
		}
	}
	removed.KeptData = removed.KeptData[:min(len(removed.KeptData), maxKeptListed)]
	return removed, err
}

// Tidy finishes the removals that a crash interrupted, and deletes the files of
// interrupted shipments. The node calls it when it starts.
func (c *Controller) Tidy(ctx context.Context) error {
	apps, err := c.cfg.Workspace.Apps()
	apps = append(apps, c.cfg.Catalog.Apps()...) // An app whose data is only in the bucket may have no directory.
	slices.Sort(apps)
	for _, app := range slices.Compact(apps) {
		unlock, busy := c.cfg.Releases.LockFilesForDeleting(app)
		if busy != nil {
			continue
		}
		var keep []name.ID
		for _, r := range c.cfg.Catalog.Releases(app) {
			keep = append(keep, r.ID)
		}
		err = errors.Join(err, c.clearTombstones(ctx, app, nil, false), c.cfg.Workspace.Prune(app, keep))
		unlock()
		c.cfg.Releases.PruneSoon(app)
	}
	return err
}

// checkNotAuthServer refuses the removal of an instance that signs in the visitors of another app.
func (c *Controller) checkNotAuthServer(n name.Instance) error {
	if !n.IsDefault() {
		return nil
	}
	for _, app := range c.cfg.Catalog.Apps() {
		for _, i := range c.cfg.Catalog.Instances(app) {
			r, exists := c.cfg.Catalog.Resolve(i.Name)
			if !exists || app == n.App() || r.Release.Manifest.Access.ForwardAuth == nil {
				continue
			}
			if server, isApp := c.cfg.Routes.AuthServer(r.Release.Manifest.Access.ForwardAuth.Address()); isApp && server.Name == n {
				return fault.Conflict.Errorf("%s is the auth server of %s, which nobody could then reach: first change its access.forward_auth", n, r.Name)
			}
		}
	}
	return nil
}
