package process

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/backoff"
)

const (
	// killTimeout is how long killed processes get to disappear.
	killTimeout = 10 * time.Second
	// A stopping launch is polled often at first, and then less often.
	minStopPoll = 200 * time.Microsecond
	maxStopPoll = 20 * time.Millisecond
)

func (l *launch) Stop(ctx context.Context, signal string, grace time.Duration) error {
	l.Seal()
	_ = l.Thaw() // A launch that stays frozen is killed after its grace period.
	if sig := unix.SignalNum("SIG" + signal); sig != 0 && sig != syscall.SIGKILL {
		c := cascade{launch: l, signal: sig, signalAllAt: time.Now().Add(grace / 2)}
		ctx, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		if l.awaitGone(ctx, c.advance) == nil {
			return nil
		}
	}
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), killTimeout,
		errors.New("its processes survive SIGKILL"))
	defer cancel()
	if err := l.awaitGone(ctx, l.kill); err != nil {
		return fmt.Errorf("stop launch %s: %w", l.record.Label.ID, err)
	}
	return nil
}

func (l *launch) kill() error {
	if l.Group != "" && l.Group.Kill() == nil {
		return nil
	}
	tree, err := l.tree()
	for _, p := range tree {
		err = errors.Join(err, p.signal(syscall.SIGKILL))
	}
	return err
}

// awaitGone calls urge repeatedly until the launch is proven gone and its leader has been reaped.
func (l *launch) awaitGone(ctx context.Context, urge func() error) error {
	exited := l.exited
	for pause := minStopPoll; ; pause = backoff.Next(pause, minStopPoll, maxStopPoll) {
		gone, err := l.Gone()
		if gone && exited == nil {
			l.gone.Store(true)
			return nil
		}
		if !gone {
			err = errors.Join(err, urge())
		}
		select {
		case <-exited:
			exited, pause = nil, minStopPoll
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
