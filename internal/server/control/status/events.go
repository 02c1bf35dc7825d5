package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/store/journal"
)

const (
	// eventWait is how long a node waits for new events before it answers a call that follows
	// them. It must be shorter than the timeout of a read between nodes.
	eventWait = 2 * time.Second
	// eventRetry is the pause before a silent node is asked again.
	eventRetry = time.Second
	eventBatch = 500
)

// Events emits the events that q selects, from every node's journal. The journals
// also have the events of instances that have been removed.
func (c *Controller) Events(ctx context.Context, q journal.Query, emit func([]journal.Event) error) error {
	if _, unknown := c.cfg.Lookup.Resolve(q.Instance); q.Instance != "" && unknown != nil {
		last, err := collectEvents(ctx, c.readEvents, journal.Query{Instance: q.Instance, Last: 1})
		if err != nil || len(last) == 0 {
			return errors.Join(err, unknown)
		}
	}
	return c.readEvents(ctx, q, func(page []journal.Event) error { return emit(c.withoutNamesakes(q.Instance, page)) })
}

// withoutNamesakes drops the events of earlier instances that had the same name. It
// keeps them if the present instance has reused the earlier one's data.
func (c *Controller) withoutNamesakes(n name.Instance, page []journal.Event) []journal.Event {
	r, exists := c.cfg.Catalog.Resolve(n)
	if !exists || r.Reused {
		return page
	}
	return slices.DeleteFunc(page, func(e journal.Event) bool { return !r.Existed(e.At) })
}

type eventReader func(context.Context, journal.Query, func([]journal.Event) error) error

func collectEvents(ctx context.Context, read eventReader, q journal.Query) (events []journal.Event, err error) {
	err = read(ctx, q, func(page []journal.Event) error {
		events = append(events, page...)
		return nil
	})
	return events, err
}

func (c *Controller) readEvents(ctx context.Context, q journal.Query, emit func([]journal.Event) error) error {
	if c.cfg.Cluster == nil {
		return c.cfg.Journal.Events(ctx, q, emit)
	}
	var feeds []*feed
	for _, node := range c.cfg.Lookup.EveryNode() {
		feeds = append(feeds, &feed{controller: c, node: node, wanted: eventsWanted{Instance: q.Instance, Last: q.Last}, more: true})
	}
	if err := mergePast(ctx, feeds, q.Last, emit); err != nil || !q.Follow {
		return err
	}
	return follow(ctx, feeds, emit)
}

// mergePast emits the last events of all feeds in order of time. It ends with
// an event for each node that did not answer.
func mergePast(ctx context.Context, feeds []*feed, last int, emit func([]journal.Event) error) error {
	var batch []journal.Event
	for {
		var oldest *feed
		for _, f := range feeds {
			if len(f.events) == 0 && f.more {
				f.fetch(ctx)
			}
			if len(f.events) > 0 && (oldest == nil || f.events[0].At.Before(oldest.events[0].At)) {
				oldest = f
			}
		}
		if oldest == nil {
			break
		}
		batch, oldest.events = append(batch, oldest.events[0]), oldest.events[1:]
		if last >= 0 {
			batch = batch[max(0, len(batch)-last):]
		} else if len(batch) == eventBatch {
			if err := emit(batch); err != nil {
				return err
			}
			batch = nil
		}
	}
	for _, f := range feeds {
		batch = append(batch, f.gap()...)
	}
	return emit(batch)
}

// follow emits each feed's new events as they come, until ctx ends.
func follow(ctx context.Context, feeds []*feed, emit func([]journal.Event) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var all sync.WaitGroup
	var emitting sync.Mutex // guards err too
	for _, f := range feeds {
		all.Go(func() {
			for f.wanted.Follow = true; f.fetch(ctx); {
				emitting.Lock()
				if events := slices.Concat(f.events, f.gap()); err == nil && len(events) > 0 {
					if err = emit(events); err != nil {
						cancel()
					}
				}
				emitting.Unlock()
			}
		})
	}
	all.Wait()
	return err
}

// feed reads one node's events, a page at a time.
type feed struct {
	controller *Controller
	node       name.ID
	wanted     eventsWanted

	events []journal.Event
	more   bool
	err    error // from the last fetch
	told   bool  // whether an event has reported err
}

// fetch replaces the feed's events with the next page. It returns false once ctx has ended.
func (f *feed) fetch(ctx context.Context) bool {
	if f.err != nil {
		select {
		case <-time.After(eventRetry):
		case <-ctx.Done():
		}
	}
	page, err := f.controller.calls.events.Call(ctx, f.node, f.wanted)
	f.events = page.Events
	f.more = page.More
	f.err = err
	if err == nil {
		f.wanted.From, f.told = page.Next, false
	}
	for n := range f.events {
		f.events[n].Node = f.controller.cfg.Lookup.NameOf(f.node)
	}
	return ctx.Err() == nil
}

// gap returns an event that says so if the node has just stopped answering, and otherwise nil.
func (f *feed) gap() []journal.Event {
	if f.err == nil || f.told {
		return nil
	}
	f.told = true
	node := f.controller.cfg.Lookup.NameOf(f.node)
	return []journal.Event{{At: time.Now().UTC(), Kind: lifecycle.Incomplete, Node: node, Detail: fmt.Sprintf("the events of node %s are missing, as it does not answer", node)}}
}

type eventsWanted struct {
	Instance name.Instance  `json:"instance"`
	Last     int            `json:"last"`
	Follow   bool           `json:"follow"`
	From     journal.Cursor `json:"from"`
}

func (c *Controller) eventPage(ctx context.Context, w eventsWanted) (journal.Page, error) {
	if w.Follow {
		quiesce.Interruptible(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, eventWait)
	defer cancel()
	return c.cfg.Journal.EventPage(ctx, journal.Query{Instance: w.Instance, Last: w.Last, Follow: w.Follow}, w.From)
}
