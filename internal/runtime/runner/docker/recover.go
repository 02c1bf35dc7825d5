package docker

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// sweepPause is the pause before the sweep for unrecorded containers is
// retried, while the engine is unreachable.
const sweepPause = 10 * time.Second

// Recover implements [runner.Runner]. It works even if the engine is unreachable.
func (r *Runner) Recover(ctx context.Context) (launches []runner.Launch, _ error) {
	if !r.wasUsed() {
		return nil, nil
	}
	records, known, err := r.readAll()
	if err != nil {
		return nil, fmt.Errorf("look for earlier containers: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	for _, rec := range records {
		l := r.newLaunch(rec)
		l.paused = l.MayBeFrozen()
		if !l.IP.IsValid() { // The node died just before or just after the start.
			_ = l.locate(ctx) // If this fails, the launch cannot be dialled, and is replaced.
		}
		if err := l.openOutput(); err != nil {
			return nil, fmt.Errorf("adopt a launch of %s: %w", rec.Label.Instance, err)
		}
		l.offerToOOMKiller()
		r.work.Go(l.watch)
		launches = append(launches, l)
	}
	r.work.Go(func() {
		for again := true; again; {
			again = r.sweep(known) != nil && wait.For(r.open, sweepPause) == nil
		}
	})
	return launches, nil
}

// offerToOOMKiller raises the OOM score of a container that an older node started without it.
func (l *launch) offerToOOMKiller() {
	if group, ok := l.ownGroup(); ok {
		pids, _ := group.Processes() // A container that is ending may have no processes.
		for _, pid := range pids {
			runner.OfferToOOMKiller(pid)
		}
	}
}

// readAll returns the launches' records, and the IDs of all known containers, including the kept containers.
func (r *Runner) readAll() (records []record, known map[string]bool, _ error) {
	launches, err := os.ReadDir(r.path(launchesDir))
	if err != nil {
		return nil, nil, err
	}
	known = make(map[string]bool)
	for _, e := range launches {
		switch rec, err := load[record](r.path(launchesDir, e.Name(), recordFile)); {
		case err != nil:
			return nil, nil, err
		case rec.Format == 0: // The launch was never started.
			if err := os.RemoveAll(r.path(launchesDir, e.Name())); err != nil {
				return nil, nil, err
			}
		case rec.Format != recordFormat:
			return nil, nil, fmt.Errorf("a record's format is %d and this torpor reads %d: run the torpor that wrote it", rec.Format, recordFormat)
		default:
			records, known[rec.Container.ID] = append(records, rec), true
		}
	}
	kept, err := os.ReadDir(r.path(keptDir))
	for _, e := range kept {
		c, err := load[containerRef](r.path(keptDir, e.Name()))
		if err != nil {
			return nil, nil, err
		}
		known[c.ID] = true
	}
	return records, known, err
}

// sweep removes the containers that earlier node processes created but did not record.
func (r *Runner) sweep(known map[string]bool) error {
	ctx, cancel := context.WithTimeout(r.open, slowCall)
	defer cancel()
	all, err := r.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", OwnerLabel+"="+r.owner)})
	for _, c := range all.Items {
		if !known[c.ID] && c.Labels[sessionLabel] != r.session && err == nil {
			err = r.remove(c.ID)
		}
	}
	r.sweepVolumes()
	if err == nil {
		r.sweepNetworks()
	}
	return err
}

// sweepVolumes removes the node's volumes whose containers were removed by hand. That is safe: the directories
// that they are bound to stay unchanged, and the engine refuses to remove a volume that is in use.
func (r *Runner) sweepVolumes() {
	ctx, cancel := context.WithTimeout(r.open, quickCall)
	defer cancel()
	loose := client.Filters{}.Add("label", OwnerLabel+"="+r.owner).Add("dangling", "true")
	all, _ := r.engine.VolumeList(ctx, client.VolumeListOptions{Filters: loose}) // The next sweep finds any volume that stays.
	for _, v := range all.Items {
		_, _ = r.engine.VolumeRemove(ctx, v.Name, client.VolumeRemoveOptions{})
	}
}
