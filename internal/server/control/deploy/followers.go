package deploy

import (
	"cmp"
	"context"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// planFollowers returns the instances that would follow a promotion, after checking that they could
// claim their hosts under the manifest. If the app has no instance other than previews, the result
// is its default instance. An instance that has yet to be made has no id.
func (c *Controller) planFollowers(mv promotion, m *manifest.Manifest) ([]*catalog.Instance, error) {
	if err := cmp.Or(c.cfg.Instances.CheckNeeds(m), c.checkInstanceHost(mv.limits, m)); err != nil {
		return nil, err
	}
	if r, exists := c.cfg.Catalog.Resolve(mv.app.Default()); len(m.TCP) > 0 && mv.preview == "" && (!exists || r.Channel == mv.channel && r.Node == c.cfg.Lookup.Self()) {
		if err := c.cfg.Ports.Check(m); err != nil {
			return nil, err
		}
	}
	followers := c.cfg.Lookup.Followers(mv.app, mv.channel)
	switch old := c.cfg.Catalog.Installed(mv.app, mv.channel); {
	case mv.preview != "":
		preview, err := c.plannedPreview(mv.preview, mv.ttl)
		if err != nil {
			return nil, err
		}
		followers = []*catalog.Instance{preview}
	case len(followers) == 0 && c.cfg.Catalog.CountLasting(mv.app) == 0:
		followers = []*catalog.Instance{{Name: mv.app.Default(), Channel: mv.channel}}
	case old != nil && old.Manifest.SameHosts(m):
		return followers, nil
	}
	claims := c.cfg.Instances.ClaimsOf(mv.limits)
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

// addFollower stores the instance that a promotion makes, or the preview that it renews, if there is one.
func (c *Controller) addFollower(tx *catalog.Tx, m promotion, release *catalog.Release, followers []*catalog.Instance) (notice string, err error) {
	switch {
	case len(followers) != 1:
		return "", nil
	case followers[0].ID == 0:
		if notice, err = c.cfg.Instances.KeptData(m.app).Assign(tx, followers[0], m.ReuseData && m.preview == ""); err == nil {
			m.ids.keep(followers[0])
			err = c.cfg.Instances.NewPlacer().Place(followers[0], release, m.Seed != 0 || m.copied != nil)
		}
	case m.preview == "":
		return "", nil
	}
	tx.PutInstance(followers[0])
	return notice, err
}

// prepareOwners has every other node with a follower of the channel fetch a release. It
// comes before the promotion, so a failure leaves what serves untouched.
func (c *Controller) prepareOwners(ctx context.Context, m promotion, release *catalog.Release) error {
	if c.cfg.Cluster == nil {
		return nil
	}
	followers, publishes := c.cfg.Lookup.Followers(m.app, m.channel), make(map[name.ID]bool)
	if err := c.cfg.Instances.CheckPlaces(release, followers...); err != nil {
		return err
	}
	for _, i := range followers {
		publishes[i.Node] = publishes[i.Node] || i.Name.IsDefault()
	}
	delete(publishes, c.cfg.Lookup.Self())
	wanted := make(map[name.ID][]releases.Preparation)
	for node, ports := range publishes {
		wanted[node] = []releases.Preparation{{App: m.app, Number: m.Release, Ports: ports}}
	}
	return c.cfg.Releases.PrepareEach(ctx, wanted)
}
