package accounting

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// A node's history is read a stretch at a time, so that each message stays small. Recent usage has many more rows.
const (
	recent        = 3 * 24 * time.Hour
	recentStretch = time.Hour
	oldStretch    = 24 * time.Hour
	// maxPages is twice what the longest history needs.
	maxPages = 1000
)

// historyPage is a stretch of a node's usage, with the sizes at its end that were measured in it.
type historyPage struct {
	Usage []journal.Usage `json:"usage"`
	Sizes []journal.Size  `json:"sizes"`
	Next  time.Time       `json:"next,omitzero"` // zero after the last page
}

// ownHistory returns the page that begins at a time, or for zero the first.
func (c *Controller) ownHistory(ctx context.Context, from time.Time) (page historyPage, err error) {
	isFirst := from.IsZero()
	if isFirst {
		if err = c.flush(); err == nil {
			from, err = c.cfg.Journal.FirstUsage(ctx)
		}
	}
	p := journal.Period{Since: from, Until: from.Add(oldStretch), Members: c.cfg.Lookup.EveryNode()}
	if time.Since(from) < recent {
		p.Until = from.Add(recentStretch)
	}
	if p.Until.Before(time.Now()) {
		page.Next = p.Until
	}
	var errUsage error
	page.Usage, errUsage = c.cfg.Journal.UsageIn(ctx, p)
	sizes, errSizes := c.cfg.Journal.SizesAt(ctx, p)
	for _, s := range sizes {
		if isFirst || !s.At.Before(from) {
			page.Sizes = append(page.Sizes, s)
		}
	}
	return page, errors.Join(err, errUsage, errSizes)
}

// KeepUsageOf has a signing node take over the figures of a node that is about to be removed. They count only once
// it has been, so this may be repeated. Whatever any node took over at an earlier attempt is dropped first.
func (c *Controller) KeepUsageOf(ctx context.Context, leaving name.ID) error {
	var keepers []name.ID
	for _, n := range c.cfg.Catalog.Nodes() {
		if n.ID != leaving && !n.Worker {
			keepers = append(keepers, n.ID)
		}
	}
	if len(keepers) == 0 {
		return nil
	}
	for _, reply := range c.calls.forget.CallAll(ctx, keepers, leaving) {
		if reply.Err != nil {
			return reply.Err
		}
	}
	_, err := c.calls.adopt.Call(ctx, keepers[0], leaving)
	return err
}

func (c *Controller) forget(ctx context.Context, from name.ID) (rpc.None, error) {
	return rpc.None{}, c.cfg.Journal.ForgetUsageFrom(ctx, from)
}

func (c *Controller) adopt(ctx context.Context, from name.ID) (rpc.None, error) {
	if _, err := c.forget(ctx, from); err != nil { // The call may have been sent twice.
		return rpc.None{}, err
	}
	var at time.Time
	for range maxPages {
		page, err := c.calls.history.Call(ctx, from, at)
		if err != nil {
			return rpc.None{}, err
		}
		page.Usage = slices.DeleteFunc(page.Usage, func(u journal.Usage) bool { return !isNameIn("", u.Instance) })
		page.Sizes = slices.DeleteFunc(page.Sizes, func(s journal.Size) bool { return !isNameIn("", s.Instance) || !isPossible(s) })
		for n := range page.Usage {
			page.Usage[n].Origin = from
			page.Usage[n].Clamp()
		}
		err = c.cfg.Journal.AddUsage(ctx, page.Usage, page.Sizes)
		if err != nil || !page.Next.After(at) {
			return rpc.None{}, err
		}
		at = page.Next
	}
	return rpc.None{}, errors.New("its history is longer than any node keeps")
}
