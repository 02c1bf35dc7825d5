package deploy

import (
	"cmp"
	"context"
	"slices"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Releases returns an app's releases, oldest first.
func (c *Controller) Releases(ctx context.Context, app name.App) ([]types.Release, error) {
	var all []types.Release
	view, good := c.cfg.Views.Gather(ctx, app), make(map[name.Release]int)
	uncounted := 0
	for _, i := range c.cfg.Catalog.Instances(app) {
		if state, _, known := view.Instance(i); known {
			good[state.Good.Release]++
		} else {
			uncounted++
		}
	}
	appState := view.App()
	for _, r := range c.cfg.Catalog.Releases(app) {
		d := describeRelease(r, appState)
		d.Instances = good[r.Number]
		d.Uncounted = uncounted
		record := appState.HaltOf(r.Number)
		if record != nil && c.cfg.Lookup.Covers(auth.CallerOf(ctx).Grant, record.Instance) { // The halt quotes that instance's output.
			d.Halt = c.cfg.Status.DescribeHalt(ctx, *record, cmp.Or(d.Channels...))
		}
		all = append(all, d)
	}
	if all == nil {
		return nil, lookup.ErrNoApp(app)
	}
	return all, nil
}

func describeRelease(r *catalog.Release, appState rollout.AppState) types.Release {
	d := types.Release{
		App: r.App, Release: r.Number, Created: r.Created,
		Digest: r.Digest, Files: r.Files, Bytes: r.Bytes, Channels: []name.Channel{}, Swap: manifest.SwapOverlap, State: types.Untried, Preview: r.Preview,
		Commit: r.Commit,
	}
	if r.Manifest.Holds() {
		d.Swap = manifest.SwapHold
	} else if r.Manifest.HoldsForData() {
		d.Swap = manifest.SwapAuto
	}
	if appState.HaltOf(r.Number) != nil {
		d.State = types.Halted
	} else if slices.Contains(appState.Settled, r.Number) {
		d.State = types.Settled
	}
	for channel, pointer := range appState.Pointers {
		if pointer.Release == r.Number {
			d.Channels = append(d.Channels, channel)
		}
	}
	slices.Sort(d.Channels)
	return d
}
