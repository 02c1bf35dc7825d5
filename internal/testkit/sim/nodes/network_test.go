package nodes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// callTimeout is the longest that a call over a broken link takes to fail.
const callTimeout = 3 * time.Second

var (
	errCrashed = errors.New("the node has crashed")
	errCut     = errors.New("there is no answer")
)

// link is a node's connection to something outside it.
type link string

const (
	toEtcd   link = "etcd"
	toBucket link = "the bucket"
)

// spell is a fault that lasts until a time. The zero value is over.
type spell struct{ until time.Time }

func (s spell) lasts() bool { return time.Now().Before(s.until) }

func (s *spell) cast(d time.Duration) {
	if until := time.Now().Add(d); until.After(s.until) {
		s.until = until
	}
}

// thaw blocks a message to or from the node for as long as the node is paused.
// It reports whether the node is alive.
func (n *node) thaw() bool {
	for n.alive.Err() == nil {
		var left time.Duration
		n.locked(func() { left = time.Until(n.paused.until) })
		if left <= 0 {
			return true
		}
		sleep(n.alive, left)
	}
	return false
}

func (n *node) isCut(l link) (cut bool) {
	n.locked(func() {
		cut = l == toBucket && n.noBucket.lasts() || l == toEtcd && (n.noEtcd.lasts() || n.etcd.down.lasts())
	})
	return cut
}

// cross carries one message over a link, in either direction.
func (n *node) cross(ctx context.Context, l link, what string) error {
	d := n.diceFor(string(n.name) + what)
	if !n.thaw() || !sleep(n.alive, d.moment()) || !n.thaw() {
		return errCrashed
	}
	if n.isCut(l) {
		sleep(ctx, d.upTo(callTimeout))
		return fmt.Errorf("%s: %w", l, errCut)
	}
	return ctx.Err()
}

// call has do run at the far end of a link, under the world's lock.
func (n *node) call(ctx context.Context, l link, what string, do func() error) error {
	err := n.cross(ctx, l, what)
	if err != nil {
		return err
	}
	n.locked(func() { err = do() })
	if lost := n.cross(ctx, l, what); lost != nil {
		return fmt.Errorf("%w: %w", lost, catalog.ErrUnknown)
	}
	return err
}

// write is a call that changes etcd. During a fault of unknown outcomes, the caller
// gets no answer, and the change is made at once, later or never.
func (n *node) write(ctx context.Context, what string, do func() error) error {
	var doubtful bool
	n.locked(func() { doubtful = n.etcd.doubtful.lasts() })
	d := n.diceFor("doubt" + string(n.name) + what)
	if !doubtful || d.oneIn(3) {
		return n.call(ctx, toEtcd, what, do)
	}
	if err := n.cross(ctx, toEtcd, what); err != nil {
		return err
	}
	late := d.upTo(time.Millisecond, callTimeout)
	if !d.oneIn(4) {
		n.work.Go(func() {
			time.Sleep(late)
			n.locked(func() { _ = do() }) // Nobody learns the outcome.
		})
	}
	n.reach(outcomeUnknown)
	sleep(n.alive, d.upTo(time.Second))
	return catalog.ErrUnknown
}
