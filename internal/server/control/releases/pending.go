package releases

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// pendingPreviews tracks the uploads and builds that are under way for
// previews, so that removing a preview can cancel them.
type pendingPreviews struct {
	mu        sync.Mutex
	shipments map[*pendingShipment]name.Instance
}

type pendingShipment struct {
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

// BeginPreviewShipment registers a shipment for a preview. It returns the context that the shipment
// must use, and a function to call when the shipment has ended.
func (c *Controller) BeginPreviewShipment(ctx context.Context, preview name.Instance) (_ context.Context, end func()) {
	p := &c.pending
	s := &pendingShipment{ended: make(chan struct{})}
	ctx, s.cancel = context.WithCancelCause(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shipments == nil {
		p.shipments = make(map[*pendingShipment]name.Instance)
	}
	p.shipments[s] = preview
	return ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.shipments, s)
		s.cancel(nil)
		close(s.ended)
	}
}

// AbortPreviewShipments cancels a preview's shipments on every node. It reports whether there were any.
func (c *Controller) AbortPreviewShipments(ctx context.Context, preview name.Instance) (aborted bool, _ error) {
	for _, reply := range c.calls.abort.CallAll(ctx, c.cfg.Lookup.EveryNode(), preview) {
		aborted = aborted || reply.Answer
	}
	return aborted, context.Cause(ctx)
}

// abort cancels a preview's shipments and waits for them to end. It reports whether there were any.
func (p *pendingPreviews) abort(ctx context.Context, preview name.Instance) (bool, error) {
	var aborted []*pendingShipment
	p.mu.Lock()
	for s, n := range p.shipments {
		if n == preview {
			s.cancel(ErrPreviewRemoved(preview))
			aborted = append(aborted, s)
		}
	}
	p.mu.Unlock()
	for _, s := range aborted {
		select {
		case <-s.ended:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return len(aborted) > 0, nil
}

// ErrPreviewRemoved returns the error for a deploy whose preview was removed meanwhile.
func ErrPreviewRemoved(preview name.Instance) error {
	return fault.Conflict.Errorf("the preview %s was removed while it was being deployed", preview)
}
