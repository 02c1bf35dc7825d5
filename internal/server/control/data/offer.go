package data

import (
	"context"

	"github.com/torpor-host/torpor/internal/data/datadir"
)

// OfferToOwner offers data that this node has set aside to the node that has taken its instance over.
func (c *Controller) OfferToOwner(ctx context.Context, o datadir.Offer) (accepted bool, _ error) {
	r, err := c.cfg.Lookup.Resolve(o.Instance)
	if err != nil {
		return false, err
	}
	return c.offer.Call(ctx, r.Node, o)
}

func (c *Controller) takeOffer(ctx context.Context, o datadir.Offer) (accepted bool, _ error) {
	r, err := c.cfg.Lookup.ResolveOwned(o.Instance)
	if err != nil {
		return false, err
	}
	return c.cfg.Data.Restorer.Accept(ctx, r, o)
}
