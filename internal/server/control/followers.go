package control

import (
	"cmp"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

func (c *Control) followers(app name.App, channel name.Channel) []*catalog.Instance {
	return slices.DeleteFunc(c.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool { return i.Channel != channel })
}

// planFollowers returns the instances that would follow a promotion, after checking that they could
// claim their hosts under the manifest. If the app has no instance other than previews, the result
// is its default instance. An instance that has yet to be made has no id.
func (c *Control) planFollowers(mv promotion, m *manifest.Manifest) ([]*catalog.Instance, error) {
	if err := cmp.Or(c.checkNeeds(m), c.checkInstanceHost(mv.limits, m)); err != nil {
		return nil, err
	}
	if r, exists := c.cfg.Catalog.Resolve(mv.app.Default()); len(m.TCP) > 0 && mv.preview == "" && (!exists || r.Channel == mv.channel && r.Node == c.self()) {
		if err := c.cfg.Ports.Check(m); err != nil {
			return nil, err
		}
	}
	followers := c.followers(mv.app, mv.channel)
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
	claims := c.claimsOf(mv.limits)
	for _, i := range followers {
		claims.free(i.Name)
	}
	for _, i := range followers {
		if err := claims.claim(i, m); err != nil {
			return nil, err
		}
	}
	return followers, nil
}

// addFollower stores the instance that a promotion makes, or the preview that it renews, if there is one.
func (c *Control) addFollower(tx *catalog.Tx, m promotion, release *catalog.Release, followers []*catalog.Instance) (notice string, err error) {
	switch {
	case len(followers) != 1:
		return "", nil
	case followers[0].ID == 0:
		if notice, err = c.keptData(m.app).assign(tx, followers[0], m.ReuseData && m.preview == ""); err == nil {
			m.ids.keep(followers[0])
			err = c.newPlacer().place(followers[0], release, m.Seed != 0 || m.copied != nil)
		}
	case m.preview == "":
		return "", nil
	}
	tx.PutInstance(followers[0])
	return notice, err
}
