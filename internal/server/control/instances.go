package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxHosts = 100

// InstanceChange changes an instance's settings. A field that is left out stays as it is.
type InstanceChange struct {
	Channel     name.Channel `json:"channel,omitzero"`
	Hosts       []name.Host  `json:"hosts,omitzero"` // replaces the instance's custom hosts
	AddHosts    []name.Host  `json:"add_hosts,omitzero"`
	RemoveHosts []name.Host  `json:"remove_hosts,omitzero"`
	// Env sets the instance's own secrets in the same step, so that it never runs without them.
	Env map[string]string `json:"env,omitzero"`
	// ReuseData gives a new instance the data that was kept from the latest instance of the same name.
	ReuseData bool `json:"reuse_data,omitzero"`
}

// Saved is the result of a change to an instance.
type Saved struct {
	Status
	Created bool   `json:"created"`
	Changed bool   `json:"changed"` // false if the instance had these settings already
	Notice  string `json:"notice,omitzero"`
}

// SaveInstance changes an instance's settings. With create, it makes the
// instance if there is none. Repeating a call changes nothing.
func (c *Control) SaveInstance(ctx context.Context, n name.Instance, change InstanceChange, create bool) (saved Saved, err error) {
	view := c.localView(n.App())
	if r, exists := c.cfg.Catalog.Resolve(n); exists && change.Channel != "" && change.Channel != r.Channel {
		if err := c.checkDataDirKept(c.cfg.Catalog.Installed(n.App(), change.Channel), []*catalog.Instance{r.Instance}); err != nil {
			return Saved{}, err
		}
		view = c.gatherView(ctx, n.App())
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		before, missing := c.resolve(n)
		if missing != nil && !create {
			return missing
		}
		saved.Created = missing != nil
		if create && !saved.Created && before.IsPreview() {
			return errIsPreview(n)
		}
		after, err := change.applyChange(*cmp.Or(before.Instance, &catalog.Instance{Name: n, Channel: name.Stable}))
		if err == nil && len(change.Env) > 0 {
			saved.Changed, err = c.changeSecrets(tx, n, EnvChange{Set: change.Env})
		}
		if err != nil || !saved.Created && sameSettings(before.Instance, after) {
			return err
		}
		saved.Changed = true
		if saved.Created {
			if saved.Notice, err = c.keptData(n.App()).assign(tx, after, change.ReuseData); err != nil {
				return err
			}
			if shared := writtenOutside(c.cfg.Catalog.Installed(n.App(), after.Channel)); shared != "" {
				saved.Notice = strings.TrimSpace(fmt.Sprintf("%s shares %s with the app's other instances, and may write to it. %s", n, shared, saved.Notice))
			}
		} else if after.Channel != before.Channel {
			if saved.Notice, err = c.checkChannelSwitch(view, after); err != nil {
				return err
			}
		}
		return c.put(tx, c.claimsOf(CallerOf(ctx).Grant), c.newPlacer(), after)
	})
	if err != nil {
		return Saved{}, err
	}
	saved.Status, err = c.Status(ctx, n)
	return saved, err
}

// checkChannelSwitch checks an instance's switch to another channel, as it
// would a promotion on that instance alone.
func (c *Control) checkChannelSwitch(view ClusterView, i *catalog.Instance) (notice string, err error) {
	p, err := c.channel(i.Name.App(), i.Channel)
	if err != nil {
		return "", err
	}
	if err := c.checkPlaces(c.cfg.Catalog.Installed(i.Name.App(), i.Channel), i); err != nil {
		return "", err
	}
	state, _, _ := view.instance(i)
	if (rollout.Decision{InstanceState: &state, Offer: rollout.Offer{Pointer: p}}).Bars(p.Release) {
		return "", fault.Conflict.Errorf("%s has run on the data of %s and may have migrated it, so %s of channel %s may not run there "+
			"and nothing was changed: first roll back or fix the channel that it follows", state.Marker.Release, i.Name, p.Release, i.Channel)
	}
	return migrationNotice(state.Migrated.Newest, p.Release), nil
}

// applyChange validates a change, and returns a copy of the instance with the change made.
func (change InstanceChange) applyChange(i catalog.Instance) (*catalog.Instance, error) {
	var err error
	if i.Channel, err = name.ParseChannel(string(cmp.Or(change.Channel, i.Channel))); err != nil {
		return nil, err
	}
	if change.Hosts != nil {
		i.Hosts = change.Hosts
	}
	wanted := slices.Concat(i.Hosts, change.AddHosts)
	if len(wanted) > maxHosts+len(change.RemoveHosts) {
		return nil, fault.Invalid.Errorf("%s would have more than %d custom hosts", i.Name, maxHosts)
	}
	i.Hosts = nil
	for _, given := range wanted {
		host, err := name.ParseHost(string(given))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(i.Hosts, host) {
			i.Hosts = append(i.Hosts, host)
		}
	}
	for _, given := range change.RemoveHosts {
		at := slices.Index(i.Hosts, name.RequestHost(string(given)))
		if at < 0 {
			return nil, fault.NotFound.Errorf("%q was not added to %s; a host from torpor.toml is removed there", given, i.Name)
		}
		i.Hosts = slices.Delete(i.Hosts, at, at+1)
	}
	return &i, nil
}

func sameSettings(a, b *catalog.Instance) bool {
	return a.Channel == b.Channel && slices.Equal(a.Hosts, b.Hosts)
}

// put stores an instance in the transaction. It fails unless the instance has a
// release to run, a node to run on, and hosts that it can claim.
func (c *Control) put(tx *catalog.Tx, claims claims, nodes *placer, i *catalog.Instance) error {
	app := i.Name.App()
	release := c.cfg.Catalog.Installed(app, i.Channel)
	if release == nil {
		_, err := c.channel(app, i.Channel)
		return cmp.Or(err, errNoApp(app))
	}
	if err := nodes.place(i, release, false); err != nil {
		return err
	}
	tx.PutInstance(i)
	return cmp.Or(c.checkChannelChange(i), claims.claim(i, release.Manifest))
}
