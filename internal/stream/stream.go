// Package stream sends SQLite databases to a bucket as they change.
//
// The node finds the databases, and once a second asks an agent for their changes.
// The agent, a confined process, captures those with Litestream and knows no bucket.
// The node stores what it gets under keys of its own making:
//
//	index        every database's segments; nothing counts until it is named here
//	parts/HASH   a piece of a segment, which is a file in Litestream's LTX format
//	chunks/HASH  a piece of a database's first state that the last copy lacks
package stream

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/bucket"
	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/runner"
)

// interval is the time between rounds.
const interval = time.Second

// Agents starts the processes that read apps' databases.
type Agents struct {
	Runner runner.Runner // of processes
	// Setting returns an instance's data directory and its user, which is nil for the node's own.
	Setting func(context.Context, catalog.Resolved) (dir string, _ *runner.User, _ error)

	interval time.Duration // zero for the usual
}

// Place is where a stream is kept.
type Place struct {
	Bucket      bucket.Bucket
	Prefix      string // of its own objects
	ChunkPrefix string // of the chunks of the instance's copies
}

// Start streams the databases in an instance's data directory, and those that appear
// there later, to a place that is empty. It does not send the chunks whose hashes are in
// shared, which must last as long as the stream. Ending ctx kills the agent.
func (a *Agents) Start(ctx context.Context, r catalog.Resolved, to Place, shared map[string]bool) *Session {
	ctx, kill := context.WithCancelCause(ctx)
	s := &Session{kill: kill, done: make(chan struct{})}
	s.finishing, s.finish = context.WithCancel(ctx)
	p := &pump{agents: a, instance: r, session: s, interval: cmp.Or(a.interval, interval)}
	p.store = &store{Place: to, shared: shared, pause: p.interval, session: s}
	go func() {
		defer close(s.done)
		defer kill(nil)
		s.fail(p.run(ctx))
	}()
	return s
}

// Session is one agent's stream.
type Session struct {
	kill      context.CancelCauseFunc
	finishing context.Context // ends when the session is to
	finish    context.CancelFunc
	done      chan struct{}

	mu     sync.Mutex // guards status
	status Status
}

// Status is how a session stands.
type Status struct {
	Databases []string  // relative to the data directory
	SyncedAt  time.Time // the bucket has every commit from before then; zero until the first sync
	Wrote     bool      // false while the prefix is sure to be empty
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

// Finish sends what is left, unless the bucket fails, and has the agent exit.
// It returns once that is gone, whatever happens.
func (s *Session) Finish(ctx context.Context) error {
	s.finish()
	defer context.AfterFunc(ctx, func() { s.kill(errors.Join(s.Status().Err, context.Cause(ctx))) })()
	<-s.done
	return s.Status().Err
}

// Done is closed once the agent is gone, and nothing more is being written to the bucket.
func (s *Session) Done() <-chan struct{} { return s.done }
