// Package walstream replicates a data directory, with its SQLite databases, to a bucket while an app is using
// it. Nothing here writes to the app's files, takes a lock or opens a SQLite connection. The app notices
// only if it has to be paused.
//
// Package datadir starts a [Session] when a replicated instance wakes, and finishes it when the
// instance sleeps. The session works in rounds. Each round reads what has changed, checks that the
// result is a single moment of the directory, and writes it as a delta to a [snapshot.Log]. Package
// snapshot owns the format in the bucket, and restores from it.
//
//   - The kernel reports which files have changed (collect.go). Those files are
//     compared block by block (compare.go).
//   - An open SQLite database in WAL mode is compared only at first, or after frames were
//     missed. From then on an agent, a confined child process, follows the write-ahead log
//     with package wal and hands over the committed pages (walfollow.go, agent.go).
//   - Any other SQLite database is copied with its journal, as a crash would leave it (database.go).
//   - If files keep changing while they are read, the app is paused briefly (round.go).
//
// A caller that must know when a write is in the bucket waits for the round that covers it (await.go).
//
// Read round.go first.
package walstream

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// Agents starts sessions, and has what all sessions share.
type Agents struct {
	Runner runner.Runner // runs the agents' processes
	// Setting returns an instance's data directory and user. A nil user means the node's own.
	Setting func(context.Context, catalog.Resolved) (dir string, _ *runner.User, _ error)
	// Pause freezes all of an instance's launches until resume is called. It may return before they are frozen.
	Pause func(instance name.ID) (resume func(), _ error)
	// Mappings returns the files that an instance's launches can write through memory. It may be nil.
	Mappings func(instance name.ID) []runner.Mapping
	Watches  *fswatch.Service
	Log      *slog.Logger

	noNotices bool // for tests: do without the kernel's notices
}

// Start streams an instance's data directory to a log that has just begun. It calls current
// for the instance's latest settings. Ending ctx ends the session at once.
func (a *Agents) Start(ctx context.Context, current func() catalog.Resolved, log *snapshot.Log, start snapshot.Start) *Session {
	ctx, kill := context.WithCancelCause(ctx)
	s := &Session{kill: kill, done: make(chan struct{}), wanted: make(chan struct{}, 1), sweeps: make(chan chan struct{}), log: log, watch: a.Watches.NewTree()}
	s.watch.SetBlind(a.noNotices)
	s.finishing, s.finish = context.WithCancel(ctx)
	l := &loop{agents: a, current: current, session: s, log: log}
	go func() {
		defer close(s.done)
		defer kill(nil)
		defer s.watch.Close()
		s.fail(l.run(ctx, start))
	}()
	return s
}

// Session is one stream that is being written.
type Session struct {
	kill      context.CancelCauseFunc
	finishing context.Context // ends when the session is asked to finish
	finish    context.CancelFunc
	done      chan struct{}
	wanted    chan struct{}      // has a token when somebody waits for a round
	sweeps    chan chan struct{} // the loop closes each channel once the log is ready for a sweep
	log       *snapshot.Log
	watch     *fswatch.Tree
	cover     cover

	mu     sync.Mutex // guards status
	status Status
}

// Status is a session's progress.
type Status struct {
	Databases []string  // relative to the data directory
	SyncedAt  time.Time // the bucket has every write from before then; zero until the first sync
	Err       error     // why the session is falling behind, or has ended
}

// Status returns the session's progress. It does not block.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *Session) note(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.status)
}

func (s *Session) fail(err error) { s.note(func(status *Status) { status.Err = err }) }

// SyncSoon starts the next round without waiting for the interval.
func (s *Session) SyncSoon() { wait.Notify(s.wanted) }

// PrepareSweep waits for a time between two rounds when a delta names every chunk that the session still
// needs, and then calls [snapshot.Log.BeginSweep]. It reports false if the session or ctx ends first.
func (s *Session) PrepareSweep(ctx context.Context) bool {
	ready := make(chan struct{})
	select {
	case s.sweeps <- ready:
		<-ready
		return true
	case <-s.done:
	case <-ctx.Done():
	}
	return false
}

// Finish runs a final round to send the last changes, unless the bucket fails
// or ctx ends. It always waits for the session to end.
func (s *Session) Finish(ctx context.Context) error {
	s.finish()
	defer context.AfterFunc(ctx, func() { s.kill(errors.Join(s.Status().Err, context.Cause(ctx))) })()
	<-s.done
	return s.Status().Err
}

// Done is closed once the agent is gone, and nothing more is being written to the bucket.
func (s *Session) Done() <-chan struct{} { return s.done }
