package control

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Action is a kind of change. It is the cause of a [lifecycle.Changed] event.
type Action lifecycle.Cause

// The actions. Each [types.Command] is an action too.
const (
	ActAutosleep Action = "autosleep"
	ActBackup    Action = "backup"
	ActData      Action = "data"
	ActEnv       Action = "env"
	ActExec      Action = "exec"
	ActInstance  Action = "instance"
	ActKeys      Action = "keys"
	ActMove      Action = "move"
	ActPreview   Action = "preview"
	ActPromote   Action = "promote"
	ActRemove    Action = "remove"
	ActRetry     Action = "retry"
	ActRollback  Action = "rollback"
	ActSchedule  Action = "schedule"
	ActSeed      Action = "seed"
	ActShip      Action = "ship"
	ActSignIn    Action = "sign-in"
	ActToken     Action = "token"
	ActUpgrade   Action = "upgrade"
)

// Caller is the user or token that makes a request.
type Caller struct {
	Name string // as events show it, such as "token ci" or "user root"
	token.Grant
	Token name.Token // empty for the node's owner
}

type callerKey struct{}

// WithCaller returns a context that carries the caller. The caller's grant
// limits which hosts and dependencies a change may claim.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the caller that ctx carries. For the node's own work it
// returns the zero Caller, which has no role and no limit.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// Change is something that a caller has done.
type Change struct {
	Instance name.Instance // the app's default instance for a change to the whole app; empty for a change to the node
	Action   Action
	Release  name.Release
	Detail   string // a phrase to follow the caller's name; viewers see it
}

// Record writes an event that says who made a change.
func (c *Control) Record(by Caller, change Change) {
	if !by.Role.Includes(token.Deployer) && !c.signIns.shouldRecord(by.Name, change) {
		return
	}
	err := c.cfg.Journal.Append(journal.Entry{Events: []journal.Event{{
		At: time.Now(), Instance: change.Instance, Kind: lifecycle.Changed, Cause: lifecycle.Cause(change.Action),
		Release: change.Release, Detail: change.Detail, By: &by.Name,
	}}})
	if err != nil {
		c.cfg.Log.Error("a change has no event", "by", by.Name, "change", change.Detail, "instance", change.Instance, "error", err)
	}
}

// Exists returns nil if the instance exists, and otherwise the error to show the user.
func (c *Control) Exists(n name.Instance) error {
	_, err := c.resolve(n)
	return err
}

// MayBePreview reports whether an instance is a preview, or could be made as one.
func (c *Control) MayBePreview(n name.Instance) bool {
	r, exists := c.cfg.Catalog.Resolve(n)
	return exists && r.IsPreview() || !exists && !n.IsDefault()
}

// IsPreviewRelease reports whether a release was built for a preview, and so without the app's secrets.
func (c *Control) IsPreviewRelease(app name.App, number name.Release) bool {
	release := c.cfg.Catalog.Release(app, number)
	return release != nil && release.Preview != ""
}

// Sees reports whether a caller may know of an event.
func (c *Control) Sees(caller Caller, e journal.Event) bool {
	if e.Kind == lifecycle.Incomplete {
		return true
	}
	if e.Instance == "" {
		return caller.Role.Includes(token.Admin) && !caller.Limited()
	}
	r, exists := c.cfg.Catalog.Resolve(e.Instance)
	return caller.Covers(e.Instance.App(), exists && r.IsPreview() && r.Existed(e.At))
}

func (c *Control) covers(grant token.Grant, n name.Instance) bool {
	r, exists := c.cfg.Catalog.Resolve(n)
	return grant.Covers(n.App(), exists && r.IsPreview())
}

// checkInstanceHost refuses a manifest that changes instance_host if the grant is limited to
// previews. Otherwise such a caller could choose any host for a preview.
func (c *Control) checkInstanceHost(grant token.Grant, m *manifest.Manifest) error {
	if !grant.Previews || m.InstanceHost == manifest.Default().InstanceHost {
		return nil
	}
	for channel := range c.cfg.Catalog.Channels(m.Name) {
		if r := c.cfg.Catalog.Installed(m.Name, channel); r != nil && r.Preview == "" && r.Manifest.InstanceHost == m.InstanceHost {
			return nil
		}
	}
	return fault.Forbidden.Errorf("this token is limited to previews, so it cannot change instance_host: deploy that change to %s first", m.Name)
}

// checkNeedsAreGranted refuses a manifest that adds a dependency on an app which the grant does not cover.
func (c *Control) checkNeedsAreGranted(grant token.Grant, m *manifest.Manifest) error {
	allowed := c.needsOf(m.Name)
	for _, need := range m.Needs {
		same := func(old manifest.Need) bool { return old.App == need.App && old.Shared == need.Shared }
		if !grant.Covers(need.App, !need.Shared) && !slices.ContainsFunc(allowed, same) {
			return fault.Forbidden.Errorf("%s would need %s, which this token does not cover: deploy that change once with one that covers both", m.Name, need.App)
		}
	}
	return nil
}
