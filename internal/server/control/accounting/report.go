package accounting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// measureTimeout is how long a report waits for sizes to be measured.
	measureTimeout = 20 * time.Second
	// maxClockGap is how far another node's clock may be ahead for its sizes to count.
	maxClockGap = time.Hour
)

// nodeUsage is one node's part of a report.
type nodeUsage struct {
	Used       map[name.Instance]usage.Use    `json:"used"`
	Sizes      map[name.Instance]journal.Size `json:"sizes"`
	Incomplete string                         `json:"incomplete,omitzero"`
}

func (c *Controller) ownUsage(ctx context.Context, p journal.Period) (own nodeUsage, err error) {
	if err := c.flush(); err != nil {
		return own, err
	}
	if p.Until.After(time.Now()) {
		brief, cancel := context.WithTimeoutCause(ctx, measureTimeout, errors.New("there are many to measure: ask again to go on"))
		defer cancel()
		if err := c.measure(brief, p.App); err != nil {
			own.Incomplete = fmt.Sprintf("some sizes on node %s are not up to date: %v", c.cfg.Lookup.Name(), err)
		}
	}
	if own.Used, err = c.cfg.Journal.UseIn(ctx, p); err != nil {
		return own, err
	}
	own.Sizes, err = c.cfg.Journal.SizesAt(ctx, p)
	return own, err
}

// periodOf rounds a query's times down to the minute, so that a period which begins where
// another ends shares nothing with it. A period with no end includes the present minute.
func periodOf(q types.UsageQuery, now time.Time) (journal.Period, error) {
	year, month, _ := now.UTC().Date()
	since := cmp.Or(q.Since, time.Date(year, month, 1, 0, 0, 0, 0, time.UTC))
	until := cmp.Or(q.Until, now.Add(flushEvery).Truncate(flushEvery))
	if until.Before(since) {
		return journal.Period{}, fault.Invalid.Errorf("the period ends at %s, before it begins at %s", until.Format(time.RFC3339), since.Format(time.RFC3339))
	}
	return journal.Period{App: q.App, Since: since.Truncate(flushEvery).UTC(), Until: until.Truncate(flushEvery).UTC()}, nil
}

// Report returns what the instances that the caller may see have used.
func (c *Controller) Report(ctx context.Context, q types.UsageQuery) (types.Usage, error) {
	p, err := periodOf(q, time.Now())
	if err != nil {
		return types.Usage{}, err
	}
	p.Members = slices.DeleteFunc(c.cfg.Lookup.EveryNode(), func(id name.ID) bool { return id == 0 })
	report := types.Usage{Since: p.Since, Until: p.Until, Instances: []types.InstanceUsage{}, Incomplete: []string{}}
	used := make(map[name.Instance]usage.Use)
	sizes := make(map[name.Instance]journal.Size)
	for _, i := range c.instancesOf(q.App) {
		if i.Existed(p.Until) {
			used[i.Name] = usage.Use{}
		}
	}
	for _, reply := range c.calls.usage.CallAll(ctx, c.cfg.Lookup.EveryNode(), p) {
		if reply.Err != nil {
			report.Incomplete = append(report.Incomplete, reply.Err.Error())
		} else if reply.Answer.Incomplete != "" {
			report.Incomplete = append(report.Incomplete, reply.Answer.Incomplete)
		}
		reply.Answer.dropImpossible(p)
		reply.Answer.addTo(used, sizes, func(n name.Instance) bool {
			r, exists := c.cfg.Catalog.Resolve(n)
			return exists && r.Node == reply.Node
		})
	}
	for n, size := range sizes {
		if _, hasRow := used[n]; !hasRow && !size.IsEmpty() { // It slept through the period, and has been removed since.
			used[n] = usage.Use{}
		}
	}
	if q.App != "" && len(used) == 0 && !slices.Contains(c.cfg.Catalog.Apps(), q.App) {
		return types.Usage{}, lookup.ErrNoApp(q.App)
	}
	caller := auth.CallerOf(ctx)
	for _, n := range slices.Sorted(maps.Keys(used)) {
		if r, exists := c.cfg.Catalog.Resolve(n); caller.Covers(n.App(), exists && r.IsPreview()) {
			report.Instances = append(report.Instances, describe(n, used[n], sizes[n]))
		}
	}
	return report, nil
}

// dropImpossible leaves out what only a worker that has been broken into would report.
func (own nodeUsage) dropImpossible(p journal.Period) {
	maps.DeleteFunc(own.Used, func(n name.Instance, _ usage.Use) bool { return !isNameIn(p.App, n) })
	for n, u := range own.Used {
		u.Clamp()
		own.Used[n] = u
	}
	maps.DeleteFunc(own.Sizes, func(n name.Instance, s journal.Size) bool { return !isNameIn(p.App, n) || !isPossible(s) })
}

// isNameIn reports whether n is a valid name in an app, or in any if app is empty.
func isNameIn(app name.App, n name.Instance) bool {
	parsed, err := name.ParseInstance(string(n))
	return err == nil && parsed == n && (app == "" || n.App() == app)
}

func isPossible(s journal.Size) bool {
	return s.Disk >= 0 && s.Bucket >= 0 && time.Until(s.At) < maxClockGap
}

// addTo adds a node's use to the sums, and its sizes where they are the latest. Of two from one second, the owner's counts.
func (own nodeUsage) addTo(used map[name.Instance]usage.Use, sizes map[name.Instance]journal.Size, owns func(name.Instance) bool) {
	for n, u := range own.Used {
		u.Add(used[n])
		used[n] = u
	}
	for n, s := range own.Sizes {
		if s.At.After(sizes[n].At) || s.At.Equal(sizes[n].At) && owns(n) {
			sizes[n] = s
		}
	}
}

func describe(n name.Instance, u usage.Use, size journal.Size) types.InstanceUsage {
	const gibibyteHour = (1 << 30) * 3600
	row := types.InstanceUsage{
		Instance: n, Requests: u.Requests, BytesIn: u.BytesIn, BytesOut: u.BytesOut,
		AwakeSeconds: u.Awake.Round(time.Millisecond).Seconds(), CPUSeconds: u.CPU.Round(time.Millisecond).Seconds(), MemoryGiBHours: u.Memory / gibibyteHour,
	}
	if !size.At.IsZero() {
		row.DiskBytes = &size.Disk
		row.BucketBytes = &size.Bucket
	}
	return row
}
