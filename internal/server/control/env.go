package control

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/envfile"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// In this file a scope is an instance's name. A default instance's stands for
// the whole app, which need not have been deployed yet, and [name.App.Previews] for all its previews.

// EnvChange is a change to a scope's secrets.
type EnvChange struct {
	Set   map[string]string `json:"set,omitzero"`
	Unset []string          `json:"unset,omitzero"`
	Stage bool              `json:"stage,omitzero"` // wait for the next deploy
}

// EnvChanged is the result of an [EnvChange].
type EnvChanged struct {
	Changed bool      `json:"changed"`
	At      time.Time `json:"at"`   // to ask for progress since
	Halt    *Halt     `json:"halt"` // an earlier one, which the change does not lift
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
	result := EnvChanged{At: time.Now().UTC()}
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
		if err := c.checkScope(scope); err != nil {
			return err
		}
		result.Changed, err = c.changeSecrets(tx, scope, change)
		return err
	})
	if err != nil {
		return result, err
	}
	c.pruneSoon(scope.App())
	for _, reply := range c.calls.halt.CallAll(ctx, c.everyNode(), haltWanted{Scope: scope, Before: result.At}) {
		result.Halt = cmp.Or(result.Halt, reply.Answer)
	}
	return result, nil
}

func (c *Control) changeSecrets(tx *catalog.Tx, scope name.Instance, change EnvChange) (changed bool, err error) {
	for _, key := range slices.Sorted(maps.Keys(change.Set)) {
		if err := name.CheckVariable(key, change.Set[key]); err != nil {
			return false, err
		}
		// A staged secret may be meant for a release that is a container.
		if r, ok := c.cfg.Catalog.Resolve(scope); ok && !change.Stage && !r.Release.Manifest.IsContainer() {
			if err := name.CheckProcessVariable(key); err != nil {
				return false, err
			}
		}
	}
	s := c.cfg.Catalog.Secrets(scope)
	var next []byte
	var staged, live bool
	if change.Stage || s.Staged != nil {
		next, staged, err = c.reseal(s.Next(), change)
		if staged {
			s.Staged = next
		}
	}
	if err == nil && !change.Stage {
		next, live, err = c.reseal(s.Live, change)
		if live {
			s = s.Replace(next)
		}
	}
	if staged || live {
		tx.PutSecrets(scope, s)
	}
	return staged || live, err
}

type haltWanted struct {
	Scope  name.Instance `json:"scope"`
	Before time.Time     `json:"before"`
}

// ownHalt returns a halt from before a time that still holds back a scope on this node, or nil.
func (c *Control) ownHalt(_ context.Context, wanted haltWanted) (*Halt, error) {
	scope := wanted.Scope
	for _, record := range slices.Backward(c.cfg.Supervisor.AppRollout(scope.App()).Records) {
		if !record.Failure.At.Before(wanted.Before) {
			continue
		}
		for _, n := range []name.Instance{scope, record.Instance} {
			r, ok := c.cfg.Catalog.Resolve(n)
			if !ok || !c.holds(r.Instance) || n != scope && scope != sharedScope(r.Instance) {
				continue
			}
			o := c.cfg.Supervisor.Observe(r)
			if halt := o.State.Rollout(o.Input).Halt(); halt != nil && halt.Epoch == record.Epoch {
				return haltOf(record, r.Channel), nil
			}
		}
	}
	return nil, nil
}

// sharedScope returns the scope of the secrets that an instance has in common with others.
func sharedScope(i *catalog.Instance) name.Instance {
	if i.IsPreview() {
		return i.Name.App().Previews()
	}
	return i.Name.App().Default()
}

func (c *Control) checkScope(scope name.Instance) (err error) {
	if !scope.IsShared() {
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
// effect. The app's own wait for the stable channel, or one that all but its
// previews follow, and the previews' for a deploy of any.
func (c *Control) applyStaged(tx *catalog.Tx, m move, followers []*catalog.Instance) {
	toPreview := len(followers) == 1 && followers[0].OwnsChannel()
	for scope, s := range c.cfg.Catalog.AllSecrets(m.app) {
		due := toPreview
		if scope.IsDefault() {
			due = !toPreview && (m.channel == name.Stable || len(followers) >= c.cfg.Catalog.CountLasting(m.app))
		}
		if r, ok := c.cfg.Catalog.Resolve(scope); ok && !scope.IsDefault() {
			due = r.Channel == m.channel
		}
		if due && s.Staged != nil {
			s = s.Replace(s.Staged)
			s.Staged, s.StagedFor = nil, m.Release
			tx.PutSecrets(scope, s)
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
