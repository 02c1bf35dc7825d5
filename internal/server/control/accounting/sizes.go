package accounting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// measurers is how many instances are measured at once.
	measurers = 8
	// measuredTogether is how many sizes are written in one transaction.
	measuredTogether = 64
	// remeasureAfter is how long a sleeper's size is trusted. The journal deletes old sizes, so each needs a successor.
	remeasureAfter = 30 * 24 * time.Hour
)

// measure records the size of each instance that this node owns, of one app or of
// all, if that may have changed since it was last measured or has never been.
func (c *Controller) measure(ctx context.Context, app name.App) error {
	due, err := c.dueForMeasuring(ctx, app)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(due, measuredTogether) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if failure := c.measureAll(ctx, batch); err == nil { // One instance's error must not stop the others.
			err = failure
		}
	}
	return err
}

func (c *Controller) measureAll(ctx context.Context, batch []catalog.Resolved) error {
	sizes := make([]journal.Size, len(batch))
	var measuring errgroup.Group
	measuring.SetLimit(measurers)
	for n, r := range batch {
		measuring.Go(func() error {
			size, err := c.cfg.Data.SizeOf(ctx, r)
			if err != nil {
				return fmt.Errorf("measure %s: %w", r.Name, err)
			}
			sizes[n] = journal.Size{Instance: r.Name, At: time.Now(), Disk: size.Disk, Bucket: size.Bucket, Settled: size.Settled}
			return nil
		})
	}
	err := measuring.Wait()
	sizes = slices.DeleteFunc(sizes, func(s journal.Size) bool { return s.Instance == "" })
	return errors.Join(err, c.cfg.Journal.AddUsage(context.WithoutCancel(ctx), nil, sizes))
}

func (c *Controller) dueForMeasuring(ctx context.Context, app name.App) (due []catalog.Resolved, _ error) {
	if err := c.cfg.Journal.Flush(ctx); err != nil {
		return nil, err
	}
	changed, errChanged := c.cfg.Journal.Unmeasured(ctx, app)
	known, errKnown := c.cfg.Journal.SizesAt(ctx, journal.Period{App: app, Until: time.Now().Add(flushEvery)})
	if err := errors.Join(errChanged, errKnown); err != nil {
		return nil, err
	}
	if err := c.noteRemoved(ctx, known); err != nil {
		return nil, err
	}
	for _, n := range changed {
		delete(known, n)
	}
	for _, i := range c.instancesOf(app) {
		size, isKnown := known[i.Name]
		// A size from before the instance was made is that of an earlier instance with its name.
		isCurrent := isKnown && i.Existed(size.At.Add(time.Second)) && time.Since(size.At) < remeasureAfter
		if r, err := c.cfg.Lookup.ResolveOwned(i.Name); err == nil && !isCurrent {
			due = append(due, r)
		}
	}
	elsewhere := slices.DeleteFunc(changed, func(n name.Instance) bool {
		r, exists := c.cfg.Catalog.Resolve(n)
		return exists && r.Node == c.cfg.Lookup.Self()
	})
	return due, c.cfg.Journal.SkipMeasuring(ctx, elsewhere)
}

// noteRemoved records that the instances which no longer exist have no storage.
func (c *Controller) noteRemoved(ctx context.Context, known map[name.Instance]journal.Size) error {
	var removed []journal.Size
	for n, size := range known {
		if _, exists := c.cfg.Catalog.Resolve(n); !exists && !size.IsEmpty() {
			removed = append(removed, journal.Size{Instance: n, At: time.Now(), Settled: true})
		}
	}
	return c.cfg.Journal.AddUsage(ctx, nil, removed)
}

// instancesOf returns the instances of one app, or of all.
func (c *Controller) instancesOf(app name.App) (all []*catalog.Instance) {
	for _, each := range c.cfg.Catalog.Apps() {
		if app == "" || each == app {
			all = append(all, c.cfg.Catalog.Instances(each)...)
		}
	}
	return all
}
