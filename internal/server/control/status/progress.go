package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

const (
	maxPendingListed = 20
	// maxFailedListed bounds the failed instances that one node lists. The first few come with their output.
	maxFailedListed = 1000
	maxFailedQuoted = 3
)

// Progress reports how far a change has come on every node. It sends no request to any
// app. What it reports as finished is durable, unless a journal cannot be written. The
// instances of a node that does not answer count as pending.
func (c *Controller) Progress(ctx context.Context, scope supervisor.Scope) types.Progress {
	all := types.Progress{Installed: c.installed(scope, c.cfg.Catalog.Channels(scope.App)), Failed: []types.Failed{}}
	var pending []types.Pending
	for _, reply := range c.calls.progress.CallAll(ctx, c.cfg.Lookup.EveryNode(), progressWanted{Scope: scope, Age: time.Since(scope.Since)}) {
		p := reply.Answer
		if reply.Err != nil {
			p = c.silentProgress(scope, reply.Node, reply.Err)
		} else if reply.Node == c.cfg.Lookup.Self() {
			all.Installed = p.Installed
		}
		all.Running += p.Running
		all.Pending += p.Pending
		all.Trying += p.Trying
		all.Instances += p.Instances
		all.Done += p.Done
		all.Asleep += p.Asleep
		all.Failed = append(all.Failed, p.Failed...)
		pending = append(pending, p.Examples...)
		all.Warning = cmp.Or(all.Warning, p.Warning)
		if p.Settled == all.Installed {
			all.Settled = p.Settled
		}
		if all.Failure == nil {
			all.Failure, all.Outcome = p.Failure, p.Outcome
		}
	}
	all.Examples = listPending(pending)
	slices.SortFunc(all.Failed, func(a, b types.Failed) int { return cmp.Compare(a.Instance, b.Instance) })
	return all
}

// installed returns the release that a scope is to run: its channel's or, for one instance that is pinned, the pin's.
func (c *Controller) installed(scope supervisor.Scope, pointers map[name.Channel]rollout.Pointer) name.Release {
	if scope.Channel == "" {
		return 0
	}
	return cmp.Or(c.cfg.Supervisor.Pin(scope.Instance).Release, pointers[scope.Channel].Release)
}

func (c *Controller) silentProgress(scope supervisor.Scope, node name.ID, why error) types.Progress {
	var pending []types.Pending
	for _, i := range c.cfg.Catalog.Instances(scope.App) {
		if i.Node == node && scope.Has(i) {
			pending = append(pending, types.Pending{Instance: i.Name, Doing: "unknown, as " + why.Error()})
		}
	}
	slices.SortFunc(pending, func(a, b types.Pending) int { return cmp.Compare(a.Instance, b.Instance) })
	return types.Progress{Pending: len(pending), Instances: len(pending), Examples: listPending(pending)}
}

type progressWanted struct {
	Scope supervisor.Scope `json:"scope"`
	Age   time.Duration    `json:"age"` // how long ago the change was made, by the clock of the node that asks
}

func (c *Controller) ownProgress(ctx context.Context, wanted progressWanted) (types.Progress, error) {
	scope := wanted.Scope
	if since := time.Now().Add(-wanted.Age); since.Before(scope.Since) { // This node's clock is behind.
		scope.Since = since
	}
	found := c.cfg.Supervisor.Progress(scope)
	var pending []types.Pending
	for _, each := range found.Pending {
		pending = append(pending, types.Pending(each))
	}
	if c.cfg.Ownership != nil {
		for _, r := range c.cfg.Ownership.InTransit() {
			if r.Name.App() == scope.App && scope.Has(r.Instance) {
				pending = append(pending, types.Pending{Instance: r.Name, Doing: "moving"})
			}
		}
	}
	appState := c.cfg.Supervisor.AppRollout(scope.App)
	p := types.Progress{
		Running: found.Running, Pending: len(pending) + found.Unwoken, Trying: found.Trying, Installed: c.installed(scope, appState.Pointers),
		Instances: found.Instances, Done: found.Done, Asleep: found.Asleep, Failed: c.listFailed(found.Failed),
	}
	if c.hasSettled(scope, appState) {
		p.Settled = p.Installed
	}
	p.Examples = listPending(pending)
	for _, note := range found.Notes {
		if note.Failure == nil {
			p.Warning = note.Warning
			continue
		}
		p.Failure, p.Outcome = c.quoteFailure(note.Instance, note.Failure), "`torpor logs "+string(note.Instance)+"` shows more."
	}
	if record := c.haltSince(scope, appState); record != nil && c.fallsBack(record) {
		p.Pending = max(p.Pending, 1)
	} else if record != nil {
		p.Failure, p.Outcome = c.quoteFailure(record.Instance, &record.Failure), c.explainOutcome(*record, scope.Channel)
	}
	if p.Pending == 0 || p.Failure != nil {
		_ = c.cfg.Journal.Flush(ctx) // The journal reports its own errors.
	}
	return p, nil
}

func (c *Controller) listFailed(notes []supervisor.Note) (all []types.Failed) {
	for n, note := range notes[:min(len(notes), maxFailedListed)] {
		describe := describeFailure
		if n < maxFailedQuoted {
			describe = c.quoteFailure
		}
		if r, exists := c.cfg.Catalog.Resolve(note.Instance); exists {
			all = append(all, c.describeFailed(r, describe(note.Instance, note.Failure)))
		}
	}
	return all
}

func (c *Controller) hasSettled(scope supervisor.Scope, appState rollout.AppState) bool {
	if r, ok := c.cfg.Catalog.Resolve(scope.Instance); ok {
		state := c.cfg.Supervisor.Observe(r).State
		return state.Facts.Good == state.Offered() && c.cfg.Lookup.Owns(r.Instance)
	}
	return slices.ContainsFunc(appState.Proven, func(r rollout.Round) bool { return r.Release == appState.Pointers[scope.Channel].Release })
}

func listPending(pending []types.Pending) []types.Pending {
	list := []types.Pending{}
	for _, queued := range []bool{false, true} {
		for _, p := range pending {
			if p.Queued == queued && len(list) < maxPendingListed {
				list = append(list, p)
			}
		}
	}
	return list
}

// haltSince returns the failure record that has halted the change, or nil.
func (c *Controller) haltSince(scope supervisor.Scope, appState rollout.AppState) *rollout.Halt {
	for _, record := range slices.Backward(appState.Halts) {
		if !record.Failure.At.After(scope.Since) {
			continue
		}
		r, exists := c.cfg.Catalog.Resolve(record.Instance)
		switch blamed := record.Blamed.Release; {
		case scope.Instance != "" && scope.Instance != record.Instance, scope.Previews && (!exists || !r.IsPreview()):
		case scope.Instance == "" && record.IsTolerated():
		case scope.Channel != "" && blamed == c.installed(scope, appState.Pointers),
			scope.Channel == "" && exists && (record.OfSecrets() || blamed == r.Release.Number):
			return &record
		}
	}
	return nil
}

// fallsBack reports whether the instance that failed is still returning to its good version.
func (c *Controller) fallsBack(record *rollout.Halt) bool {
	r, exists := c.cfg.Catalog.Resolve(record.Instance)
	if !exists || !c.cfg.Lookup.Owns(r.Instance) {
		return false
	}
	o := c.cfg.Supervisor.Observe(r)
	return o.State.Target != record.Failure.Version && o.State.Pending(o.Input) != ""
}
