package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// collectBatch is how many unrecorded launches are removed at once.
const collectBatch = 16

// Recover implements [runner.Runner].
func (r *Runner) Recover(ctx context.Context) ([]runner.Launch, error) {
	ids, err := r.traces()
	if err != nil {
		return nil, fmt.Errorf("look for earlier launches: %w", err)
	}
	// Read every record before acting on any, because a record that cannot be read
	// stops the node from starting.
	var records []record
	var strays []name.ID
	for id := range ids {
		switch rec, err := readRecord(filepath.Join(r.dir, id.String(), recordFile)); {
		case errors.Is(err, errNoRecord):
			strays = append(strays, id)
		case err != nil:
			return nil, err
		default:
			records = append(records, rec)
		}
	}
	if err := errors.Join(r.collect(ctx, strays), r.removeOtherOwners()); err != nil {
		return nil, fmt.Errorf("collect what earlier nodes left: %w", err)
	}
	launches := make([]runner.Launch, len(records))
	for i, rec := range records {
		if launches[i], err = r.adopt(rec); err != nil {
			return nil, fmt.Errorf("adopt a launch of %s: %w", rec.Label.Instance, err)
		}
	}
	return launches, r.standby.announce()
}

// traces returns the ID of each of this runner's launches that has a directory, a cgroup or a marked process.
func (r *Runner) traces() (map[name.ID]bool, error) {
	ids := make(map[name.ID]bool)
	note := func(s string) {
		if id, err := name.ParseID(s); err == nil {
			ids[id] = true
		}
	}
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		note(e.Name())
	}
	if r.cgroups != nil {
		groups, err := r.cgroups.Root.Children()
		for _, g := range groups {
			note(filepath.Base(string(g)))
		}
		return ids, err
	}
	table, err := listProcesses()
	for _, p := range table {
		if id, ours := strings.CutPrefix(markerOf(p.PID), r.owner+"/"); ours {
			note(id)
		}
	}
	return ids, err
}

// collect kills and removes launches that have no record.
func (r *Runner) collect(ctx context.Context, ids []name.ID) error {
	var batch errgroup.Group
	batch.SetLimit(collectBatch)
	for _, id := range ids {
		batch.Go(func() error {
			l := r.newLaunch(record{Label: runner.Label{ID: id}})
			if r.cgroups != nil {
				l.Box = r.cgroups.Stray(id.String())
			}
			close(l.exited)
			if err := l.Stop(ctx, "KILL", 0); err != nil {
				return err
			}
			return l.Remove()
		})
	}
	return batch.Wait()
}

// removeOtherOwners deletes the records from earlier boots, and the records that came with a copy of
// the state directory. Any processes that those records name belong to someone else.
func (r *Runner) removeOtherOwners() error {
	parent := filepath.Dir(r.dir)
	entries, err := os.ReadDir(parent)
	for _, e := range entries {
		if e.Name() != r.owner {
			err = errors.Join(err, fstree.Remove(filepath.Join(parent, e.Name())))
		}
	}
	return err
}

func (r *Runner) adopt(rec record) (*launch, error) {
	l := r.newLaunch(rec)
	var err error
	if l.Leader.PID == 0 { // The node died just before or just after the spawn.
		if l.Leader, err = l.oldestMember(); err != nil {
			return nil, err
		}
	}
	if l.spool, err = logs.OpenSpool(l.file(outputFile)); err != nil {
		return nil, err
	}
	if err := l.feedSpool(nil); err != nil {
		return nil, err
	}
	if free, err := claimPort(l.Port); err == nil {
		l.freePort = free
	}
	l.ownsSession = l.Leader.running()
	if l.ownsSession {
		l.restoreLimits()
		r.live.add(l)
		go l.watch(nil, runner.Spec{})
	} else {
		l.noteExit(l.keptExit())
		close(l.exited)
	}
	return l, nil
}

func (l *launch) oldestMember() (oldest identity, err error) {
	pids, err := l.Members()
	for _, pid := range pids {
		p, err := inspect(pid)
		if err == nil && (oldest.PID == 0 || p.Start < oldest.Start || p.Start == oldest.Start && p.PID < oldest.PID) {
			oldest = p.identity
		}
	}
	return oldest, err
}
