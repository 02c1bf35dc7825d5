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

// Secrets belong to a scope, which is written as an instance's name. The name of the
// default instance stands for the whole app, which need not have been deployed yet.
// [name.App.Previews] stands for all of the app's previews.

// EnvChange is a change to a scope's secrets.
type EnvChange struct {
	Set   map[string]string `json:"set,omitzero"`
	Unset []string          `json:"unset,omitzero"`
	Stage bool              `json:"stage,omitzero"` // apply the change only at the next deploy
}

// EnvChanged is the result of an [EnvChange].
type EnvChanged struct {
	Changed bool      `json:"changed"`
	At      time.Time `json:"at"`   // pass this as "since" when asking for progress
	Halt    *Halt     `json:"halt"` // an earlier halt, which the change does not lift
}

// Variable is one secret, as the next deploy will have it.
type Variable struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`  // null unless revealed
	Staged bool    `json:"staged"` // running instances do not have it yet
}

// ChangeEnv changes a scope's secrets. Unless the change is staged, the awake
// instances in the scope swap to the new secrets in the background.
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
		// A staged secret is not checked, because the next release may be a container.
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

// ownHalt returns a halt on this node that is older than a change of secrets, and still
// keeps the change from the scope. It returns nil if there is none.
func (c *Control) ownHalt(_ context.Context, wanted haltWanted) (*Halt, error) {
	scope := wanted.Scope
	for _, record := range slices.Backward(c.cfg.Supervisor.AppRollout(scope.App()).Records) {
		if !record.Failure.At.Before(wanted.Before) {
			continue
		}
		for _, n := range []name.Instance{scope, record.Instance} {
			r, ok := c.cfg.Catalog.Resolve(n)
			if !ok || !c.owns(r.Instance) || n != scope && scope != sharedScope(r.Instance) {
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

// reseal applies a change to sealed secrets, and reports whether any value is different now.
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

// applyStaged makes staged secrets take effect when a channel is promoted.
//
//   - An instance's own secrets take effect when its channel is promoted.
//   - The app's secrets take effect with the stable channel, or with a channel
//     that every instance but the previews follows.
//   - The previews' secrets take effect when any preview is deployed.
func (c *Control) applyStaged(tx *catalog.Tx, m promotion, followers []*catalog.Instance) {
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

// Env returns a scope's own secrets, sorted by name. It includes their values only with reveal.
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
