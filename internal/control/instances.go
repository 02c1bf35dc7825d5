package control

import (
	"cmp"
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/name"
)

const maxHosts = 100

// InstanceChange says what an instance is to be. What is left out stays as it is.
type InstanceChange struct {
	Channel     name.Channel `json:"channel,omitzero"`
	Hosts       []name.Host  `json:"hosts,omitzero"` // replaces its custom hosts
	AddHosts    []name.Host  `json:"add_hosts,omitzero"`
	RemoveHosts []name.Host  `json:"remove_hosts,omitzero"`
	// ReuseData gives a new instance the data kept from its latest namesake.
	ReuseData bool `json:"reuse_data,omitzero"`
}

// Saved is the result of a change to an instance.
type Saved struct {
	Status
	Created bool   `json:"created"`
	Notice  string `json:"notice,omitzero"`
}

// SaveInstance changes an instance, and with create makes it if it is absent.
// Repeating a call changes nothing.
func (c *Control) SaveInstance(ctx context.Context, n name.Instance, change InstanceChange, create bool) (saved Saved, err error) {
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		before, missing := c.resolve(n)
		if missing != nil && !create {
			return missing
		}
		saved.Created = missing != nil
		after, err := change.applyTo(*cmp.Or(before.Instance, &catalog.Instance{Name: n, Channel: name.Stable}))
		if err != nil || !saved.Created && sameSettings(before.Instance, after) {
			return err
		}
		if saved.Created {
			if saved.Notice, err = c.keptData(n.App()).assign(tx, after, change.ReuseData); err != nil {
				return err
			}
		}
		return c.put(tx, c.newClaims(), after)
	})
	if err != nil {
		return Saved{}, err
	}
	saved.Status, err = c.Status(n)
	return saved, err
}

// applyTo validates the change and returns i with it made.
func (change InstanceChange) applyTo(i catalog.Instance) (*catalog.Instance, error) {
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

// put stores an instance, if it has a release to run and can claim its hosts.
func (c *Control) put(tx *catalog.Tx, claims claims, i *catalog.Instance) error {
	app := i.Name.App()
	release := c.cfg.Catalog.Installed(app, i.Channel)
	switch {
	case release != nil:
		tx.PutInstance(i)
		return claims.claim(i, release.Manifest)
	case len(c.cfg.Catalog.Channels(app)) == 0:
		return errNoApp(app)
	}
	return fault.NotFound.Errorf("%s has no channel %s; `torpor deploy --channel %[2]s` makes it", app, i.Channel)
}
