package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// failureLines is how much of a failed launch's output is shown with the failure.
const failureLines = 15

func describeFailure(n name.Instance, f *rollout.Failure) *types.Failure {
	if f == nil {
		return nil
	}
	return &types.Failure{Instance: n, At: f.At.UTC(), Release: f.Version.Release, Crashed: f.WasReady, Detail: f.Detail}
}

// quoteFailure is describeFailure with the launch's last output.
func (c *Controller) quoteFailure(n name.Instance, f *rollout.Failure) *types.Failure {
	d := describeFailure(n, f)
	r, exists := c.cfg.Catalog.Resolve(n)
	if d == nil || !exists {
		return d
	}
	c.cfg.Supervisor.FlushOutput(r.ID)
	lines, _ := c.cfg.Logs.Tail(r.ID, 50*failureLines) // The failure is worth reporting even without its output.
	for _, line := range lines {
		if line.Launch == f.Launch && line.Source == logs.App {
			d.Output = append(d.Output, line.Text)
		}
	}
	d.Output = d.Output[max(0, len(d.Output)-failureLines):]
	return d
}

// HaltOf describes a halt for the API, with the commands that lift it.
func HaltOf(r rollout.Halt, channel name.Channel) *types.Halt {
	fix := "Deploy a fix"
	if r.OfSecrets() {
		fix = "Correct them with `torpor env set`"
	}
	remedy := fmt.Sprintf("%s, or try again on one instance with `torpor retry %s`", fix, r.Instance)
	if !r.IsTolerated() {
		remedy += fmt.Sprintf(", or on all with `torpor promote %s %s%s --retry`", r.Instance.App(), r.Blamed.Release, lookup.ChannelFlag(channel))
	}
	return &types.Halt{Failure: describeFailure(r.Instance, &r.Failure), Secrets: r.OfSecrets(), Tolerated: r.IsTolerated(), Remedy: remedy + "."}
}

// DescribeHalt describes a halt, with the failed launch's last output if the launch's node answers.
func (c *Controller) DescribeHalt(ctx context.Context, record rollout.Halt, channel name.Channel) *types.Halt {
	h := HaltOf(record, channel)
	if r, exists := c.cfg.Catalog.Resolve(record.Instance); exists {
		// The halt is worth reporting even without the output.
		quoted, _ := c.calls.quote.Call(ctx, r.Node, outputRequest{Instance: r.Name, Failure: record.Failure})
		h.Failure = cmp.Or(quoted, h.Failure)
	}
	return h
}

type outputRequest struct {
	Instance name.Instance   `json:"instance"`
	Failure  rollout.Failure `json:"failure"`
}

func (c *Controller) quoteHere(_ context.Context, q outputRequest) (*types.Failure, error) {
	return c.quoteFailure(q.Instance, &q.Failure), nil
}

// explainDown says why no release may run on an instance, and which commands would change that.
func (c *Controller) explainDown(r catalog.Resolved, o supervisor.Observation) string {
	decision := o.State.Rollout(o.Input)
	marker, good := decision.ActiveMarker(), decision.Good.Release
	if marker == nil {
		return fmt.Sprintf("%s was down.", r.Name)
	}
	back, force, offered := good, "", decision.Offered().Release
	if decision.Bars(offered) && offered != good {
		back, force = offered, " --force"
	}
	text := fmt.Sprintf("%s is down: %s has run on its data and may have migrated it, so %s may not start. "+
		"If %[3]s can use the data as it is now, roll back with `%s%s`", r.Name, marker.Release, back, c.RollbackCommand(r.Instance, back), force)
	if decision.Bars(back) && force == "" && r.Release.Manifest.Deploy.Snapshot {
		if uncovered := c.cfg.DataGroups.GroupOf(r, good, marker.Release).Uncovered; len(uncovered) > 0 {
			text += "; the data cannot be restored, as its snapshot does not cover " + strings.Join(uncovered, ", or ")
		} else if marker.Release < good { // A rollback has failed, perhaps on data that the good release had migrated.
			text += fmt.Sprintf("; or give %s its data from before %s with `%s --restore-data`", marker.Release, good, c.RollbackCommand(r.Instance, marker.Release))
		} else {
			text += "; if it is not, add --restore-data"
		}
	}
	if decision.Halt() != nil {
		text += fmt.Sprintf("; or try %s again with `%s`", offered, c.retryCommand(r.Instance, decision.Pin()))
	}
	return text + "; or deploy a fix."
}

// explainOutcome says what serves after a failed first run, and what to do next.
func (c *Controller) explainOutcome(record rollout.Halt, channel name.Channel) string {
	r, exists := c.cfg.Catalog.Resolve(record.Instance)
	if !exists || !c.cfg.Lookup.Owns(r.Instance) {
		return HaltOf(record, channel).Remedy
	}
	remedy := c.haltOn(r.Instance, record, channel).Remedy
	if record.Failure.Beside {
		remedy = "If it failed only because the old server was running beside it (a lock, a port), set deploy.swap = \"hold\".\n" + remedy
	}
	what := "Its last working secrets are in use"
	o := c.cfg.Supervisor.Observe(r)
	switch {
	case o.State.IsDown() && c.HasSiblings(r.Instance) && !record.IsTolerated() && record.Blamed.Release == r.Release.Number:
		return fmt.Sprintf("%s\nThe rollout is halted. Once %s is rolled back, `torpor promote %s %s%s --retry` goes on without it.",
			c.explainDown(r, o), r.Name, r.Name.App(), record.Blamed.Release, lookup.ChannelFlag(r.Channel))
	case o.State.IsDown():
		return c.explainDown(r, o)
	case o.State.Facts.Good.Release == 0:
		return fmt.Sprintf("Nothing serves %s now. `torpor logs %[1]s` shows more; fix it and deploy again.", r.Name)
	case record.OfSecrets():
	case o.State.Serving() != 0:
		what = o.State.Serving().String() + " is serving"
	default:
		what = o.State.Facts.Good.Release.String() + " will serve at the next wake"
	}
	if !record.IsTolerated() {
		what = "The rollout is halted. " + what
	}
	failed := c.cfg.Catalog.Release(r.Name.App(), record.Blamed.Release)
	if failed != nil && failed.Manifest.Undoes() && o.State.Facts.Swap.Marks() && !record.OfSecrets() {
		return fmt.Sprintf("%s on %s, with its data as it was before.\n%s", what, r.Name, remedy)
	}
	return fmt.Sprintf("%s on %s.\n%s", what, r.Name, remedy)
}

// Explain turns a failed start, or a refusal to start, into an error that tells
// the user what to do. It returns nil for any other error.
func (c *Controller) Explain(r catalog.Resolved, err error) error {
	o := c.cfg.Supervisor.Observe(r)
	failed, didNotStart := errors.AsType[*lifecycle.StartError](err)
	switch {
	case didNotStart && o.State.IsDown():
		return fault.Failed.Errorf("%s: %w%s\n%s", r.Name, err, types.QuoteOutput(c.quoteFailure(r.Name, &failed.Failure).Output), c.explainDown(r, o))
	case didNotStart:
		return fault.Failed.Errorf("%s: %w%s", r.Name, err, types.QuoteOutput(c.quoteFailure(r.Name, &failed.Failure).Output))
	case errors.Is(err, lifecycle.ErrDown):
		return fault.Conflict.Errorf("%s", c.explainDown(r, o))
	}
	return nil
}
