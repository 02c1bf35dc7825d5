package secrets

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/envfile"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/status"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ChangeEnv changes a scope's secrets. Unless the change is staged, the awake
// instances in the scope swap to the new secrets in the background.
func (c *Controller) ChangeEnv(ctx context.Context, scope name.Instance, change types.EnvChange) (types.EnvChanged, error) {
	result := types.EnvChanged{At: time.Now().UTC()}
	err := c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) (err error) {
		if err := c.checkScope(scope); err != nil {
			return err
		}
		applied := change
		if change.SkipReserved {
			applied.Set, result.Skipped = c.withoutReserved(scope, change.Set)
		}
		result.Changed, err = c.Apply(tx, scope, applied)
		return err
	})
	if err != nil {
		return result, err
	}
	c.cfg.Releases.PruneSoon(scope.App())
	for _, reply := range c.calls.halt.CallAll(ctx, c.cfg.Lookup.EveryNode(), haltWanted{Scope: scope, Before: result.At}) {
		result.Halt = cmp.Or(result.Halt, reply.Answer)
	}
	return result, nil
}

// withoutReserved separates the variables that torpor sets itself for a scope from the others. A container
// may have all of them. If nothing is deployed yet, only PORT is taken to be torpor's.
func (c *Controller) withoutReserved(scope name.Instance, set map[string]string) (kept map[string]string, skipped []string) {
	r, deployed := c.cfg.Catalog.Resolve(scope)
	if !deployed {
		r, deployed = c.cfg.Catalog.Resolve(scope.App().Default())
	}
	if deployed && r.Release.Manifest.IsContainer() {
		return set, nil
	}
	kept = maps.Clone(set)
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if key == "PORT" || deployed && name.CheckProcessVariable(key) != nil {
			delete(kept, key)
			skipped = append(skipped, key)
		}
	}
	return kept, skipped
}

// Apply adds a change of one scope's secrets to a transaction, and reports whether any value changed.
// A change that is not staged applies to the staged secrets too.
func (c *Controller) Apply(tx *catalog.Tx, scope name.Instance, change types.EnvChange) (changed bool, err error) {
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
func (c *Controller) ownHalt(_ context.Context, wanted haltWanted) (*types.Halt, error) {
	scope := wanted.Scope
	for _, record := range slices.Backward(c.cfg.Supervisor.AppRollout(scope.App()).Halts) {
		if !record.Failure.At.Before(wanted.Before) {
			continue
		}
		for _, n := range []name.Instance{scope, record.Instance} {
			r, ok := c.cfg.Catalog.Resolve(n)
			if !ok || !c.cfg.Lookup.Owns(r.Instance) || n != scope && scope != r.SharedScope() {
				continue
			}
			o := c.cfg.Supervisor.Observe(r)
			if halt := o.State.Rollout(o.Input).Halt(); halt != nil && halt.ID == record.ID {
				return status.HaltOf(record, r.Channel), nil
			}
		}
	}
	return nil, nil
}

func (c *Controller) checkScope(scope name.Instance) (err error) {
	if !scope.IsShared() {
		_, err = c.cfg.Lookup.Resolve(scope)
	}
	return err
}

// reseal applies a change to sealed secrets, and reports whether any value is different now.
func (c *Controller) reseal(sealed []byte, change types.EnvChange) (_ []byte, changed bool, err error) {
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

// ApplyStaged makes staged secrets take effect when a channel is promoted.
//
//   - An instance's own secrets take effect when its channel is promoted.
//   - The app's secrets take effect with the stable channel, or with a channel
//     that every instance but the previews follows.
//   - The previews' secrets take effect when any preview is deployed.
func (c *Controller) ApplyStaged(tx *catalog.Tx, app name.App, channel name.Channel, release name.Release, followers []*catalog.Instance) {
	toPreview := len(followers) == 1 && followers[0].OwnsChannel()
	for scope, s := range c.cfg.Catalog.AllSecrets(app) {
		due := toPreview
		if scope.IsDefault() {
			due = !toPreview && (channel == name.Stable || len(followers) >= c.cfg.Catalog.CountLasting(app))
		}
		if r, ok := c.cfg.Catalog.Resolve(scope); ok && !scope.IsDefault() {
			due = r.Channel == channel
		}
		if due && s.Staged != nil {
			s = s.Replace(s.Staged)
			s.Staged, s.StagedFor = nil, release
			tx.PutSecrets(scope, s)
		}
	}
}

// Env returns a scope's own secrets, sorted by name. It includes their values only with reveal.
func (c *Controller) Env(scope name.Instance, reveal bool) ([]types.Variable, error) {
	if err := c.checkScope(scope); err != nil {
		return nil, err
	}
	if !slices.Contains(c.cfg.Catalog.Apps(), scope.App()) {
		return nil, lookup.ErrNoApp(scope.App())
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
	variables := []types.Variable{}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		current, isLive := live[key]
		v := types.Variable{Name: key, Staged: !isLive || current != next[key]}
		if reveal {
			v.Value = new(next[key])
		}
		variables = append(variables, v)
	}
	return variables, nil
}
