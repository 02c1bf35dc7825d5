package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	deadlineCatalog = "domain_deadlines_v1"
	drainReserve    = time.Minute // left for the node to stop the app
)

// safety is the app's proof that it may sleep, or its refusal.
type safety struct {
	Version        int           `json:"version"`
	BackgroundWork string        `json:"backgroundWork"`
	DeadlineProof  deadlineProof `json:"deadlineProof,omitzero"`
	ScheduledWake  scheduledWake `json:"scheduledWake,omitzero"`
}

type deadlineProof struct {
	Catalog    string `json:"catalog"`
	Generation string `json:"generation"`
}

type scheduledWake struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	deadlineProof
	NextWakeAt string `json:"nextWakeAt"`
}

// prove returns a proof for owner's drain, or the reason why there is none. If the
// node has not promised an alarm, any deadline is such a reason.
func (h *Handshake) prove(ctx context.Context, owner string, alarm bool) (safety, error) {
	if _, err := h.quietDrain(owner); err != nil {
		return safety{}, err
	}
	found, err := h.inspect(ctx)
	if err != nil {
		return safety{}, err
	}
	// If the drain still holds, no work can have run during the inspection.
	d, err := h.quietDrain(owner)
	if err != nil {
		return safety{}, err
	}
	if !alarm {
		if !found.deadline.IsZero() {
			return safety{}, fmt.Errorf("%w at %s, and the node keeps no alarm", errWorkPresent, canonical(found.deadline))
		}
		return safety{Version: 1, BackgroundWork: "none"}, nil
	}
	proof := deadlineProof{Catalog: deadlineCatalog, Generation: found.generation(h.process, d)}
	s := safety{Version: 3, BackgroundWork: "none", DeadlineProof: proof}
	if !found.deadline.IsZero() {
		s.ScheduledWake = scheduledWake{Version: 2, Kind: "domain_deadlines", deadlineProof: proof, NextWakeAt: canonical(found.deadline)}
	}
	return s, nil
}

// quietDrain returns owner's drain if it has time left and no work in flight.
func (h *Handshake) quietDrain(owner string) (*drain, error) {
	switch l := h.admission.load(); {
	case l.drain == nil || l.drain.owner != owner:
		return nil, errors.New("the caller holds no drain")
	case l.active > 0 || l.waiting > 0:
		return nil, fmt.Errorf("%w: %d running and %d waiting", errWorkPresent, l.active, l.waiting)
	case time.Until(l.drain.expires) < drainReserve:
		return nil, fmt.Errorf("the drain ends within %s", drainReserve)
	default:
		return l.drain, nil
	}
}

// refuse tells the app the reason, and returns what to tell the node.
func (h *Handshake) refuse(reason error) safety {
	if h.onRefusal != nil {
		h.onRefusal(reason)
	}
	if errors.Is(reason, errWorkPresent) {
		return safety{Version: 1, BackgroundWork: "present"}
	}
	return safety{Version: 1, BackgroundWork: "unknown"}
}
