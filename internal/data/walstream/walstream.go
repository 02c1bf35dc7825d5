// Package walstream keeps a bucket's copy of a directory current while an app uses the
// directory, without the app being able to tell: nothing here writes, locks or opens SQLite.
//
// A session works in rounds. Each reads what has changed since the last, proves that
// what it has read is one moment of the directory, and gives that to a [snapshot.Log].
//
//   - The kernel says which files have changed. Those are compared block by block (compare.go).
//   - An open SQLite database in WAL mode is not read at all. An agent, a confined process,
//     follows its log and hands over the committed pages (logs.go, agent.go).
//   - Any other SQLite database is read between two transactions (database.go).
//   - If files go on changing while they are read, the app is paused for the rest (round.go).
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

// Agents starts streams. It must not be copied.
type Agents struct {
	Runner runner.Runner // of processes
	// Setting returns an instance's data directory and its user, which is nil for the node's own.
	Setting func(context.Context, catalog.Resolved) (dir string, _ *runner.User, _ error)
	// Pause freezes all that runs of an instance, until resume is called. It need not wait for that to take hold.
	Pause func(instance name.ID) (resume func(), _ error)
	Log   *slog.Logger

	watches fswatch.Service
	blind   bool // for tests: it does without the kernel's notices
}

// Start streams an instance's data directory to a log that has just begun. It calls current
// for the instance's latest settings. Ending ctx ends the session at once.
func (a *Agents) Start(ctx context.Context, current func() catalog.Resolved, log *snapshot.Log, start snapshot.Start) *Session {
	ctx, kill := context.WithCancelCause(ctx)
	s := &Session{kill: kill, done: make(chan struct{}), wanted: make(chan struct{}, 1), sweeps: make(chan sweepRequest)}
	s.finishing, s.finish = context.WithCancel(ctx)
	p := &pump{agents: a, current: current, session: s, log: log}
	go func() {
		defer close(s.done)
		defer kill(nil)
		s.fail(p.run(ctx, start))
	}()
	return s
}

// Session is one stream that is being written.
type Session struct {
	kill      context.CancelCauseFunc
	finishing context.Context // ends when the session is to
	finish    context.CancelFunc
	done      chan struct{}
	wanted    chan struct{} // has a token when somebody waits for a round
	sweeps    chan sweepRequest

	mu     sync.Mutex // guards status
	status Status
}

// Status is how a session stands.
type Status struct {
	Databases []string  // relative to the data directory
	SyncedAt  time.Time // the bucket has every write from before then; zero until the first sync
	Err       error     // why it is falling behind, or has ended
}

// Status does not block.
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

// SyncSoon has the next round begin without waiting for the interval.
func (s *Session) SyncSoon() { wait.Notify(s.wanted) }

type sweepRequest struct {
	sweep func()
	done  chan struct{}
}

// Sweep calls sweep between two rounds, at a time when a delta names every chunk that the session
// still needs. It returns after that call, or without it if the session or ctx ends first.
func (s *Session) Sweep(ctx context.Context, sweep func()) {
	req := sweepRequest{sweep: sweep, done: make(chan struct{})}
	select {
	case s.sweeps <- req:
		<-req.done
	case <-s.done:
	case <-ctx.Done():
	}
}

// Finish sends what is left, unless the bucket fails or ctx ends. It returns once the session has ended, whatever happens.
func (s *Session) Finish(ctx context.Context) error {
	s.finish()
	defer context.AfterFunc(ctx, func() { s.kill(errors.Join(s.Status().Err, context.Cause(ctx))) })()
	<-s.done
	return s.Status().Err
}

// Done is closed once the agent is gone, and nothing more is being written to the bucket.
func (s *Session) Done() <-chan struct{} { return s.done }
