package walstream

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/sys/wait"
)

// ErrEnded means that a session ended before the bucket had what a caller was waiting for.
var ErrEnded = errors.New("the stream has ended")

// cover tracks how much of the directory's history the bucket has, in versions of the session's watch. A round
// reads the version before it reads any file. If it then sends everything, the bucket has every write that was made
// before that version was read. So one round serves all the callers who began to wait before it.
type cover struct {
	sent    atomic.Uint64 // the version that the last complete round began with
	sending atomic.Uint64 // the version that the round under way began with; zero after a round that fell short
	raised  wait.Signal   // notified when sent rises
	waiters atomic.Int64
	remap   atomic.Bool // the next round must look for mapped files
}

// IsSynced reports whether the bucket has every write that has been made so far. It does not block.
func (s *Session) IsSynced() bool { return s.watch.Version() <= s.cover.sent.Load() }

// AwaitSync returns nil once the bucket has every write that was made before the call.
func (s *Session) AwaitSync(ctx context.Context) error {
	c, version := &s.cover, s.watch.Version()
	c.waiters.Add(1)
	defer c.waiters.Add(-1)
	if c.sending.Load() < version {
		s.SyncSoon()
	}
	for ended := false; ; {
		raised := c.raised.Next()
		switch {
		case c.sent.Load() >= version:
			return nil
		case ended:
			return ErrEnded
		}
		select {
		case <-raised:
		case <-s.done:
			ended = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// LookForMappings makes the next [Session.AwaitSync] cover the files that the app has mapped by now.
// Otherwise they are looked for once in each interval, and when the app keeps a new file open.
func (s *Session) LookForMappings() {
	s.cover.remap.Store(true)
	s.watch.Touch()
}

// ProgressAt returns when the bucket last accepted an object of the stream. It is zero before the first.
func (s *Session) ProgressAt() time.Time { return s.log.ProgressAt() }

func (c *cover) isAwaited() bool { return c.waiters.Load() > 0 }

// end notes whether the round under way has sent everything.
func (c *cover) end(complete bool) {
	if !complete {
		c.sending.Store(0)
		return
	}
	c.sent.Store(c.sending.Load())
	c.raised.Notify()
}

func (c *cover) fellShort() bool { return c.sending.Load() == 0 }
