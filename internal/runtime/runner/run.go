package runner

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
)

// A launch is polled for output often while it prints, and less often while it is quiet.
const (
	minOutputPause = 20 * time.Millisecond
	maxOutputPause = 500 * time.Millisecond
)

// Run runs a command to its end, passes its output to emit, and removes the launch. If ctx
// ends first, Run kills the command and returns the context's cause.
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
	_ = l.CopyOutput(emit) // Losing output does not make the command a failure.
	return l.Exit(), errors.Join(cause, l.Remove())
}

// Tail passes a launch's output to emit until done is closed or ctx ends. After
// an error, such as a full disk, the next poll tries again.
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
