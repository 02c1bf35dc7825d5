package runner

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
)

// Output is looked for often while it flows, and seldom while it does not.
const (
	minOutputPause = 20 * time.Millisecond
	maxOutputPause = 500 * time.Millisecond
)

// Run runs a command to its end, passing on its output, and leaves nothing of
// it behind. If ctx ends first, the command is killed and the cause returned.
func Run(ctx context.Context, r Runner, spec Spec, emit func(at time.Time, lines []string)) (Exit, error) {
	l, err := r.Start(ctx, spec)
	if err != nil {
		return Exit{}, err
	}
	Tail(ctx, l, l.Exited(), emit)
	cause := context.Cause(ctx)
	if err := l.Stop(ctx, "KILL", 0); err != nil {
		return Exit{}, err
	}
	_ = l.CopyOutput(emit) // Lost output does not undo what the command did.
	return l.Exit(), errors.Join(cause, l.Remove())
}

// Tail passes on a launch's output until done is closed or ctx ends. An error,
// such as from a full disk, is tried again with the next look.
func Tail(ctx context.Context, l Launch, done <-chan struct{}, emit func(at time.Time, lines []string)) {
	pause := minOutputPause
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-done:
			return
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		pause = backoff.Next(pause, minOutputPause, maxOutputPause)
		_ = l.CopyOutput(func(at time.Time, lines []string) {
			pause = minOutputPause
			emit(at, lines)
		})
		timer.Reset(pause)
	}
}
