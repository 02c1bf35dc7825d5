package deploy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// rehearsalLines is how much of a failed migration's output is reported.
const rehearsalLines = 15

// rehearseHere rehearses one of this node's instances. An error means that the migration could not be tried.
func (c *Controller) rehearseHere(ctx context.Context, asked rehearsal) (none types.Rehearsed, _ error) {
	select {
	case c.rehearsing <- struct{}{}:
		defer func() { <-c.rehearsing }()
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
	unlock, err := c.cfg.Releases.LockFilesForShipping(asked.App)
	if err != nil {
		return none, err
	}
	defer unlock()
	r, err := c.cfg.Lookup.ResolveOwned(asked.Instance)
	if err != nil {
		return none, err
	}
	release := c.cfg.Catalog.Release(asked.App, asked.Release)
	if release == nil {
		return none, lookup.ErrNoRelease(asked.App, asked.Release)
	}
	state, _ := c.cfg.Supervisor.InstanceRollout(r.ID)
	if !(rollout.Decision{InstanceState: &state}).OwesMigration(release.Number) {
		return types.Rehearsed{Outcome: types.RehearsalSkipped}, nil
	}
	deployed := c.asDeployed(r, release)
	defer c.cfg.ReleaseCache.Pin(release)()
	if err := errors.Join(c.checkNoOutsideDatabase(deployed), c.cfg.ReleaseCache.Fetch(ctx, release)); err != nil {
		return none, err
	}
	staged, err := c.copyData(ctx, r, state)
	if err != nil {
		return none, fmt.Errorf("copy its data: %w", err)
	}
	defer c.cfg.Data.Stager.Discard(staged)
	return c.migrateCopy(ctx, deployed, staged)
}

// copyData stages a copy of an instance's data as it is now. A parked instance's comes from
// the bucket, and the instance stays parked. An instance that has never run gets an empty directory.
func (c *Controller) copyData(ctx context.Context, r catalog.Resolved, state rollout.InstanceState) (datadir.Staged, error) {
	records := c.cfg.Data.Records
	if state.DataVersion().Newest() == 0 && !records.IsOnNode(r.Instance) && !records.HasData(r.ID) {
		return c.cfg.Data.Stager.Blank(ctx, r)
	}
	moment, err := c.cfg.Snapshots.MomentToCopy(ctx, datadir.Group{Own: r}, datadir.Moment{})
	if err != nil {
		return datadir.Staged{}, err
	}
	staged, err := c.cfg.Data.Stager.Stage(ctx, r, moment)
	if moment.Snapshot != 0 {
		_, _ = c.cfg.Data.Snapshots.Drop(ctx, r, moment.Snapshot) // A snapshot that stays expires by itself.
	}
	return staged, err
}

// migrateCopy runs the migration of r's release on staged data, within the time that a deploy would give it.
func (c *Controller) migrateCopy(ctx context.Context, r catalog.Resolved, staged datadir.Staged) (outcome types.Rehearsed, _ error) {
	spec, done, err := c.cfg.Workspace.Scratch(ctx, r, staged.Seed())
	defer done()
	if err != nil {
		return outcome, err
	}
	deploy, began := r.Release.Manifest.Deploy, time.Now()
	// The label has the copy's ID and not the instance's, so a later node process stops the launch instead of adopting it.
	spec.Label = runner.Label{
		ID: name.NewID(), Role: lifecycle.RoleMigration, Name: "rehearsal",
		Instance: r.Name, InstanceID: staged.Seed(), Version: r.Version(), StartedAt: began,
	}
	spec.Command = deploy.Migrate
	overran := fmt.Errorf("it ran for longer than deploy.hold_timeout, %s", human.Duration(deploy.HoldTimeout.Std()))
	ctx, cancel := context.WithTimeoutCause(ctx, deploy.HoldTimeout.Std(), overran)
	defer cancel()
	var output []string
	exit, err := runner.Run(ctx, runner.Both{Processes: c.cfg.Runner, Containers: c.cfg.Images}, spec, func(_ time.Time, lines []string) {
		output = append(output, lines...)
		output = output[max(0, len(output)-rehearsalLines):]
	})
	outcome = types.Rehearsed{Outcome: types.RehearsalFailed, TookMS: time.Since(began).Milliseconds(), Output: output}
	switch {
	case errors.Is(err, overran):
		outcome.Detail = overran.Error()
	case err != nil:
		return outcome, fmt.Errorf("run its migration: %w", err)
	case !exit.OK():
		outcome.Detail = "the process " + exit.String()
	default:
		outcome.Outcome, outcome.Output = types.RehearsalPassed, nil
	}
	return outcome, nil
}
