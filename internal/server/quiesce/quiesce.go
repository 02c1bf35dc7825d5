// Package quiesce tracks the API calls that are using a node's state. It lets an upgrade find
// a moment when no call is, and send all later calls to the new process.
package quiesce

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const (
	// brief is the age up to which a call is expected to end soon. New calls are
	// paused only while every call in progress is younger than this.
	brief = 250 * time.Millisecond
	poll  = 2 * time.Millisecond
)

// These are the causes with which an upgrade cancels calls.
var (
	ErrHandedOver = fault.Unavailable.Errorf("the node was upgraded meanwhile: run this again")
	errForced     = fault.Unavailable.Errorf("it was cut short by a forced upgrade of the node")
)

// Barrier lets calls through until it is paused. The zero value is open.
type Barrier struct {
	mu         sync.Mutex // guards the fields below, and those of each call
	calls      map[*call]bool
	paused     chan struct{} // closed when the pause ends; nil if there is no pause
	redirected bool
}

type call struct {
	barrier *Barrier
	what    string
	began   time.Time
	cancel  context.CancelCauseFunc

	aside, interruptible, again bool
}

type callKey struct{}

// Handler serves calls with own until [Barrier.Redirect], and from then on with successor.
func (t *Barrier) Handler(own, successor http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !t.serve(own, w, r) {
			w.Header().Set("Connection", "close")
			successor.ServeHTTP(w, r)
		}
	})
}

// serve runs a call in this process. It returns false if the new process must answer instead.
func (t *Barrier) serve(own http.Handler, w http.ResponseWriter, r *http.Request) bool {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	c := &call{barrier: t, what: r.Method + " " + r.URL.EscapedPath(), cancel: cancel}
	if !t.enter(c) {
		return false
	}
	defer t.locked(func() { delete(t.calls, c) })
	own.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callKey{}, c)))
	return !c.again
}

// enter waits for any pause to end, and registers the call. It returns false if
// calls now go to the new process.
func (t *Barrier) enter(c *call) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.paused != nil {
		paused := t.paused
		t.mu.Unlock()
		<-paused
		t.mu.Lock()
	}
	if t.redirected {
		return false
	}
	if t.calls == nil {
		t.calls = make(map[*call]bool)
	}
	c.began, t.calls[c] = time.Now(), true
	return true
}

func (t *Barrier) locked(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	do()
}

func change(ctx context.Context, do func(*call)) {
	if c, ok := ctx.Value(callKey{}).(*call); ok {
		c.barrier.locked(func() { do(c) })
	}
}

// StepAside says that the call of ctx has finished with the node's state. An upgrade does not wait for it.
func StepAside(ctx context.Context) { change(ctx, func(c *call) { c.aside = true }) }

// Interruptible says that the call of ctx only waits or reads, perhaps for ever. An
// upgrade does not wait for it, but cancels ctx with [ErrHandedOver].
func Interruptible(ctx context.Context) {
	change(ctx, func(c *call) { c.aside, c.interruptible = true, true })
}

// Repeat has the new process answer a call that an upgrade has interrupted. The call
// must have no body, and its handler must have written nothing.
func Repeat(ctx context.Context) { change(ctx, func(c *call) { c.again = true }) }

// Outlast returns a context for the call of ctx that is cancelled by an
// upgrade, but not by the caller hanging up.
func Outlast(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	own, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	change(ctx, func(c *call) {
		cancelCall := c.cancel
		c.cancel = func(cause error) { cancel(cause); cancelCall(cause) }
	})
	return own, cancel
}

// Pause returns once no call is in progress. New calls then wait until [Barrier.Resume] or [Barrier.Redirect].
// While Pause waits for a long call, it lets new calls through. With force it cancels the long calls.
func (t *Barrier) Pause(ctx context.Context, force bool) error {
	for {
		var oldest *call
		t.locked(func() { oldest = t.tryPause(force) })
		if oldest == nil {
			return nil
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			t.Resume()
			return fmt.Errorf("%s has been under way for %s", oldest.what, time.Since(oldest.began).Round(time.Second))
		}
	}
}

// tryPause returns the oldest call that Pause must wait for, or nil. The caller must hold t.mu.
func (t *Barrier) tryPause(force bool) (oldest *call) {
	for c := range t.calls {
		if !c.aside && (oldest == nil || c.began.Before(oldest.began)) {
			oldest = c
		}
		if !c.aside && force && time.Since(c.began) > brief {
			c.cancel(errForced)
		}
	}
	if oldest != nil && time.Since(oldest.began) > brief {
		t.resume()
	} else if t.paused == nil {
		t.paused = make(chan struct{})
	}
	return oldest
}

// Resume ends a pause.
func (t *Barrier) Resume() { t.locked(t.resume) }

func (t *Barrier) resume() {
	if t.paused != nil {
		close(t.paused)
		t.paused = nil
	}
}

// Redirect ends a pause, and sends the waiting calls and all later ones to the new process.
func (t *Barrier) Redirect() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.redirected = true
	t.resume()
	for c := range t.calls {
		if c.interruptible {
			c.cancel(ErrHandedOver)
		}
	}
}
