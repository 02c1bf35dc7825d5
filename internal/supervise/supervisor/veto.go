package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxVetoes = 100

// Veto keeps an instance's current launch from sleeping for ttl. A ttl of zero lifts the veto.
func (s *Supervisor) Veto(ctx context.Context, r catalog.Resolved, name string, ttl time.Duration) error {
	i := s.pin(r)
	defer i.unpin()
	if err := i.veto(name, ttl); err != nil {
		return err
	}
	_ = s.cfg.Journal.Flush(ctx) // If the journal is failing, no instance sleeps anyway.
	return nil
}

func (i *instance) veto(name string, ttl time.Duration) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	now, veto := time.Now(), lifecycle.Vetoed{Name: name}
	others := slices.DeleteFunc(i.state.Facts.Vetoes.InForce(now), func(v lifecycle.Veto) bool { return v.Name == name })
	switch stage := i.state.Launch.Stage; {
	case ttl == 0:
	case stage == lifecycle.Absent && len(i.state.AuxLaunches) > 0:
		// The caller is a worker that always runs, which sleep does not stop.
	case stage == lifecycle.Absent || stage == lifecycle.Stopping:
		return fault.Conflict.Errorf("it is too late for a veto: the instance is %s", i.state.Phase())
	case len(others) >= maxVetoes:
		return fault.TooMany.Errorf("an instance may have %d vetoes at once", maxVetoes)
	default:
		veto.Until = now.Add(ttl)
	}
	i.step(veto)
	return nil
}
