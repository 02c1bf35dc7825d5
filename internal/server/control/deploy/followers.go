package deploy

import (
	"cmp"
	"context"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// planFollowers returns the instances that would follow a promotion, after checking that they could
// claim their hosts under the manifest. If the app has no instance other than previews, the result
// is its default instance. An instance that has yet to be made has no id.
func (c *Controller) planFollowers(req promotion, m *manifest.Manifest) ([]*catalog.Instance, error) {
	if err := cmp.Or(c.cfg.Instances.CheckNeeds(m), c.checkInstanceHost(req.limits, m), c.checkDatabasesStay(req, m)); err != nil {
		return nil, err
	}
	if r, exists := c.cfg.Catalog.Resolve(req.app.Default()); len(m.TCP) > 0 && req.preview == "" && (!exists || r.Channel == req.channel && r.Node == c.cfg.Lookup.Self()) {
		if err := c.cfg.Ports.Check(m); err != nil {
			return nil, err
		}
	}
	followers := c.cfg.Lookup.Followers(req.app, req.channel)
	if !req.rollback && req.preview == "" { // These two go ahead without the settings that they cannot take.
		if err := c.cfg.Settings.CheckRelease(m, followers); err != nil {
			return nil, err
		}
	}
	switch old := c.cfg.Catalog.Installed(req.app, req.channel); {
	case req.preview != "":
		preview, err := c.plannedPreview(req.preview, req.ttl)
		if err != nil {
			return nil, err
		}
		followers = []*catalog.Instance{preview}
	case len(followers) == 0 && c.cfg.Catalog.CountLasting(req.app) == 0:
		followers = []*catalog.Instance{{Name: req.app.Default(), Channel: req.channel}}
	case old != nil && old.Manifest.SameHosts(m):
		return followers, nil
	}
	claims := c.cfg.Instances.ClaimsOf(req.limits)
	for _, i := range followers {
		claims.Free(i.Name)
	}
	for _, i := range followers {
		if err := claims.Claim(i, m); err != nil {
			return nil, err
		}
	}
	return followers, nil
}

// checkDatabasesStay refuses a promotion that would give the followers another database
// under the usual variable. A rollback goes ahead, since it may be undoing such a move.
func (c *Controller) checkDatabasesStay(req promotion, m *manifest.Manifest) error {
	channel := req.channel
	if req.preview != "" {
		channel = instances.PreviewChannel(req.preview)
	}
	old := manifest.Ordinary() // Before its first deploy, an app has only the databases that are attached to it.
	switch installed := c.cfg.Catalog.Installed(req.app, channel); {
	case req.rollback:
		return nil
	case installed != nil:
		old = installed.Shipped()
	case len(c.cfg.Catalog.Channels(req.app)) > 0:
		return nil
	}
	layers := c.cfg.Catalog.Layers(req.app.Default())
	if err := m.With(layers).CheckDatabasesStay(old.With(layers).Manifest, c.cfg.Lookup.EngineOf); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return nil
}

// addFollower stores the instance that a promotion makes, or the preview that it renews, if there is one.
func (c *Controller) addFollower(tx *catalog.Tx, req promotion, release *catalog.Release, followers []*catalog.Instance) (notice string, err error) {
	switch {
	case len(followers) != 1:
		return "", nil
	case followers[0].ID == 0:
		if notice, err = c.cfg.Instances.KeptData(req.app).Assign(tx, followers[0], req.ReuseData && req.preview == ""); err == nil {
			req.ids.keep(followers[0])
			err = c.cfg.Instances.NewPlacer().Place(followers[0], release, req.Seed != 0 || req.copied != nil)
		}
	case req.preview == "":
		return "", nil
	}
	tx.PutInstance(followers[0])
	return notice, err
}

// prepareOwners has every other node with a follower of the channel fetch a release. It
// comes before the promotion, so a failure leaves what serves untouched.
func (c *Controller) prepareOwners(ctx context.Context, req promotion, release *catalog.Release) error {
	if c.cfg.Cluster == nil {
		return nil
	}
	followers, publishes := c.cfg.Lookup.Followers(req.app, req.channel), make(map[name.ID]bool)
	if err := c.cfg.Instances.CheckPlaces(release, followers...); err != nil {
		return err
	}
	for _, i := range followers {
		publishes[i.Node] = publishes[i.Node] || i.Name.IsDefault()
	}
	delete(publishes, c.cfg.Lookup.Self())
	wanted := make(map[name.ID][]releases.Preparation)
	for node, ports := range publishes {
		wanted[node] = []releases.Preparation{{App: req.app, Number: req.Release, Ports: ports}}
	}
	return c.cfg.Releases.PrepareEach(ctx, wanted)
}
