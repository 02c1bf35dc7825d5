package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/supervisor"
)

// Promotion asks for a channel to point to a release.
type Promotion struct {
	Release name.Release `json:"release"`
	// NoWake leaves the release untried if every instance sleeps.
	NoWake bool `json:"no_wake,omitzero"`
	// ReuseData is as in [InstanceChange], should the default instance be made.
	ReuseData bool `json:"reuse_data,omitzero"`
}

// Promoted is the result of a promotion.
type Promoted struct {
	App       name.App     `json:"app"`
	Channel   name.Channel `json:"channel"`
	Release   name.Release `json:"release"`
	At        time.Time    `json:"at"`        // to ask for progress since
	Instances int          `json:"instances"` // how many follow the channel
	URL       *string      `json:"url"`       // of the first of them
	Trying    bool         `json:"trying"`    // whether any of them is to run the release now
	Notice    string       `json:"notice,omitzero"`
}

// Promote moves a channel. An app with no instance gets its default one, and
// staged secrets take effect. Instances swap in the background.
func (c *Control) Promote(ctx context.Context, app name.App, channel name.Channel, p Promotion) (Promoted, error) {
	result := Promoted{App: app, Channel: channel, Release: p.Release, At: time.Now().UTC()}
	var followers []*catalog.Instance
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
		release := c.cfg.Catalog.Release(app, p.Release)
		if release == nil {
			return fault.NotFound.Errorf("%s has no release %s; `torpor releases %[1]s` lists them", app, p.Release)
		}
		if followers, err = c.planChannel(channel, release.Manifest); err != nil {
			return err
		}
		tx.PutChannel(app, channel, catalog.Channel{Release: p.Release})
		if c.cfg.Catalog.CountInstances(app) == 0 {
			if result.Notice, err = c.keptData(app).assign(tx, followers[0], p.ReuseData); err != nil {
				return err
			}
			tx.PutInstance(followers[0])
		}
		c.applyStaged(tx, app, channel, len(followers))
		return nil
	})
	if err != nil || len(followers) == 0 {
		return result, err
	}
	result.Instances = len(followers)
	first := slices.MinFunc(followers, func(a, b *catalog.Instance) int {
		return cmp.Or(compareBool(a.Stopped, b.Stopped), cmp.Compare(a.Name, b.Name))
	})
	if r, ok := c.cfg.Catalog.Resolve(first.Name); ok {
		result.URL = c.cfg.Site.URL(r)
		result.Trying = c.cfg.Supervisor.Progress(supervisor.Scope{App: app, Channel: channel}).Running > 0
		if !result.Trying && !p.NoWake && !r.Stopped {
			result.Trying = true
			c.cfg.Supervisor.Prove(r)
		}
	}
	return result, nil
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// planChannel returns the instances that would run m if the channel pointed to
// it, after checking that they could claim their hosts. For an app with no
// instance, that is a default one, not yet stored.
func (c *Control) planChannel(channel name.Channel, m *manifest.Manifest) ([]*catalog.Instance, error) {
	followers := c.cfg.Catalog.Instances(m.Name)
	if len(followers) == 0 {
		followers = []*catalog.Instance{{Name: m.Name.Default(), Channel: channel}}
		return followers, c.newClaims().claim(followers[0], m)
	}
	followers = slices.DeleteFunc(followers, func(i *catalog.Instance) bool { return i.Channel != channel })
	if old := c.cfg.Catalog.Installed(m.Name, channel); old != nil &&
		old.Manifest.Listen == m.Listen && old.Manifest.InstanceHost == m.InstanceHost && slices.Equal(old.Manifest.Hosts, m.Hosts) {
		return followers, nil
	}
	claims := c.newClaims()
	for _, i := range followers {
		claims.release(i.Name)
	}
	for _, i := range followers {
		if err := claims.claim(i, m); err != nil {
			return nil, err
		}
	}
	return followers, nil
}
