package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Release is one version of an app: its files or image, and its manifest.
type Release struct {
	App      name.App       `json:"app"`
	Release  name.Release   `json:"release"`
	Created  time.Time      `json:"created"`
	Digest   string         `json:"digest"`
	Files    int            `json:"files"`
	Bytes    int64          `json:"bytes"`
	Channels []name.Channel `json:"channels"` // the channels that point to it
	Swap     manifest.Swap  `json:"swap"`     // "auto" if the mode depends on whether an instance has files
	State    ReleaseState   `json:"state"`
	Halt     *Halt          `json:"halt,omitzero"`     // set if the release was halted by an instance that the caller may see
	Preview  name.Instance  `json:"preview,omitzero"`  // the preview that it was built for
	Warnings []string       `json:"warnings,omitzero"` // only in the answer to a ship
}

// ReleaseState is what the nodes that answer know about a release.
type ReleaseState string

// The states.
const (
	Untried ReleaseState = "untried"
	Settled ReleaseState = "settled"
	Halted  ReleaseState = "halted"
)

// Releases returns an app's releases, oldest first.
func (c *Control) Releases(ctx context.Context, app name.App) ([]Release, error) {
	var all []Release
	appState := c.gatherView(ctx, app).app()
	for _, r := range c.cfg.Catalog.Releases(app) {
		d := describeRelease(r, appState)
		record := appState.Against(rollout.Version{Release: r.Number}, rollout.Version{}, rollout.RetryOverride{})
		if record != nil && c.covers(CallerOf(ctx).Grant, record.Instance) { // The halt quotes that instance's output.
			d.Halt = c.describeHalt(ctx, *record, cmp.Or(d.Channels...))
		}
		all = append(all, d)
	}
	if all == nil {
		return nil, errNoApp(app)
	}
	return all, nil
}

func describeRelease(r *catalog.Release, appState rollout.AppState) Release {
	d := Release{
		App: r.App, Release: r.Number, Created: r.Created,
		Digest: r.Digest, Files: r.Files, Bytes: r.Bytes, Channels: []name.Channel{}, Swap: manifest.SwapOverlap, State: Untried, Preview: r.Preview,
	}
	if r.Manifest.Holds() {
		d.Swap = manifest.SwapHold
	} else if r.Manifest.HoldsForData() {
		d.Swap = manifest.SwapAuto
	}
	if appState.Against(rollout.Version{Release: r.Number}, rollout.Version{}, rollout.RetryOverride{}) != nil {
		d.State = Halted
	} else if slices.Contains(appState.Settled, r.Number) {
		d.State = Settled
	}
	for channel, pointer := range appState.Pointers {
		if pointer.Release == r.Number {
			d.Channels = append(d.Channels, channel)
		}
	}
	slices.Sort(d.Channels)
	return d
}
