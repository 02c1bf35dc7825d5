package control

import (
	"context"
	"sync"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// pendingPreviews is the shipments under way for previews, which a removal must end.
type pendingPreviews struct {
	mu        sync.Mutex
	shipments map[*pendingShipment]name.Instance
}

type pendingShipment struct {
	cancel context.CancelCauseFunc
	ended  chan struct{}
}

// begin returns the context for a shipment, and what to call when that has ended.
func (p *pendingPreviews) begin(ctx context.Context, preview name.Instance) (_ context.Context, end func()) {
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

// abort ends a preview's shipments, waits for them, and reports whether there were any.
func (p *pendingPreviews) abort(ctx context.Context, preview name.Instance) (bool, error) {
	var aborted []*pendingShipment
	p.mu.Lock()
	for s, n := range p.shipments {
		if n == preview {
			s.cancel(errPreviewRemoved(preview))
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

func errPreviewRemoved(preview name.Instance) error {
	return fault.Conflict.Errorf("the preview %s was removed while it was being deployed", preview)
}
