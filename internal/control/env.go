package control

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/envfile"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/name"
)

// In this file a scope is an instance's name. A default instance's stands for
// the whole app, which need not have been deployed yet.

// EnvChange is a change to a scope's secrets.
type EnvChange struct {
	Set   map[string]string `json:"set,omitzero"`
	Unset []string          `json:"unset,omitzero"`
	Stage bool              `json:"stage,omitzero"` // wait for the next deploy
}

// EnvChanged is the result of an [EnvChange].
type EnvChanged struct {
	Changed bool      `json:"changed"`
	At      time.Time `json:"at"` // to ask for progress since
}

// Variable is one secret, as the next deploy will have it.
type Variable struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`  // null unless revealed
	Staged bool    `json:"staged"` // running instances do not have it yet
}

// ChangeEnv changes a scope's secrets. Unless the change is staged, the awake
// instances that see them swap in the background.
func (c *Control) ChangeEnv(ctx context.Context, scope name.Instance, change EnvChange) (EnvChanged, error) {
	for _, key := range slices.Sorted(maps.Keys(change.Set)) {
		if err := name.CheckVariable(key, change.Set[key]); err != nil {
			return EnvChanged{}, err
		}
	}
	result := EnvChanged{At: time.Now().UTC()}
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		if err := c.checkScope(scope); err != nil {
			return err
		}
		s := c.cfg.Catalog.Secrets(scope)
		var staged, live bool
		var err error
		if change.Stage || s.Staged != nil {
			var next []byte
			if next, staged, err = c.reseal(s.Next(), change); staged {
				s.Staged = next
			}
		}
		if err == nil && !change.Stage {
			if s.Live, live, err = c.reseal(s.Live, change); live {
				s.Version = name.NewID()
			}
		}
		if result.Changed = staged || live; result.Changed {
			tx.PutSecrets(scope, s)
		}
		return err
	})
	return result, err
}

func (c *Control) checkScope(scope name.Instance) (err error) {
	if !scope.IsDefault() {
		_, err = c.resolve(scope)
	}
	return err
}

// reseal makes a change to sealed values, and reports whether they differ now.
func (c *Control) reseal(sealed []byte, change EnvChange) (_ []byte, changed bool, err error) {
	before, err := c.cfg.Keys.Unseal(sealed)
	if err != nil {
		return nil, false, err
	}
	after := maps.Clone(before)
	maps.Copy(after, change.Set)
	for _, key := range change.Unset {
		delete(after, key)
	}
	if maps.Equal(before, after) {
		return sealed, false, nil
	}
	size := 0
	for key, value := range after {
		size += len(key) + len(value)
	}
	if size > envfile.MaxSize {
		return nil, false, fault.Invalid.Errorf("the secrets would pass the limit of 1 MiB in all: put large values in files")
	}
	sealed, err = c.cfg.Keys.Seal(after)
	return sealed, true, err
}

// applyStaged makes the secrets that were staged for a channel's followers take
// effect. The app's own wait for the stable channel, or one that all follow.
func (c *Control) applyStaged(tx *catalog.Tx, app name.App, channel name.Channel, followers int) {
	for scope, s := range c.cfg.Catalog.AllSecrets(app) {
		due := channel == name.Stable || followers >= c.cfg.Catalog.CountInstances(app)
		if r, ok := c.cfg.Catalog.Resolve(scope); ok && !scope.IsDefault() {
			due = r.Channel == channel
		}
		if due && s.Staged != nil {
			tx.PutSecrets(scope, catalog.Secrets{Version: name.NewID(), Live: s.Staged})
		}
	}
}

// Env returns a scope's own secrets, by name.
func (c *Control) Env(scope name.Instance, reveal bool) ([]Variable, error) {
	if err := c.checkScope(scope); err != nil {
		return nil, err
	}
	if !slices.Contains(c.cfg.Catalog.Apps(), scope.App()) {
		return nil, errNoApp(scope.App())
	}
	s := c.cfg.Catalog.Secrets(scope)
	live, err := c.cfg.Keys.Unseal(s.Live)
	if err != nil {
		return nil, err
	}
	next, err := c.cfg.Keys.Unseal(s.Next())
	if err != nil {
		return nil, err
	}
	variables := []Variable{}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		current, isLive := live[key]
		v := Variable{Name: key, Staged: !isLive || current != next[key]}
		if reveal {
			v.Value = new(next[key])
		}
		variables = append(variables, v)
	}
	return variables, nil
}
