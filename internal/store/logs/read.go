package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Tail returns an instance's last n lines, oldest first. It holds them all in
// memory, so n should be small.
func (s *Store) Tail(instance name.ID, n int) ([]Line, error) {
	var tail []Line
	err := s.Read(context.Background(), instance, max(n, 0), false, func(lines []Line) error {
		tail = append(tail, lines...)
		return nil
	})
	return tail, err
}

// Read emits an instance's last lines, or all if last is negative, oldest first
// and in bounded batches. An instance with no log has no lines. An error from
// emit ends the call, which wraps it.
//
// With follow, Read goes on emitting what is appended until ctx ends, and then
// returns nil. A slow reader delays no writer. It never sees a line twice, and
// misses only lines that were dropped before it came to them.
func (s *Store) Read(ctx context.Context, instance name.ID, last int, follow bool, emit func([]Line) error) error {
	r := reader{log: s.acquire(instance)}
	defer s.unref(instance)
	err := r.run(ctx, last, follow, emit)
	if err == nil || follow && errors.Is(err, ctx.Err()) {
		return nil
	}
	return fmt.Errorf("read log %s: %w", instance, err)
}

// reader is the position in a log of one call of Read.
type reader struct {
	log      *instanceLog
	segments []segment       // Oldest first.
	grown    <-chan struct{} // Closed once the log has more than is in segments.
}

func (r *reader) run(ctx context.Context, last int, follow bool, emit func([]Line) error) error {
	defer func() { closeSegments(r.segments) }()
	if err := r.start(last); err != nil {
		return err
	}
	for {
		if err := r.emitAll(ctx, emit); err != nil || !follow {
			return err
		}
		if err := r.awaitMore(ctx); err != nil {
			return err
		}
	}
}

// start places the reader before the last lines of the log.
func (r *reader) start(last int) (err error) {
	if r.segments, r.grown, err = r.log.open(); err != nil || last < 0 {
		return err
	}
	for i := len(r.segments) - 1; i >= 0 && err == nil; i-- {
		last, err = r.segments[i].seekLast(last)
	}
	return err
}

// emitAll emits what is left in the reader's segments.
func (r *reader) emitAll(ctx context.Context, emit func([]Line) error) error {
	for i := 0; i < len(r.segments) && ctx.Err() == nil; {
		lines, err := r.segments[i].next()
		switch {
		case errors.Is(err, io.EOF):
			i++
		case err != nil:
			return err
		case len(lines) > 0:
			if err := emit(lines); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// awaitMore waits for the log to grow, and extends the reader to its new end.
// Everything in the reader's segments must have been emitted.
func (r *reader) awaitMore(ctx context.Context) error {
	// Only the newest file can grow. Keeping the others open would keep dropped files on the disk.
	done := max(0, len(r.segments)-1)
	closeSegments(r.segments[:done])
	r.segments = r.segments[done:]
	select {
	case <-r.grown:
	case <-ctx.Done():
		return ctx.Err()
	}

	latest, grown, err := r.log.open()
	if err != nil {
		return err
	}
	r.grown = grown
	if len(r.segments) == 0 {
		r.segments = latest
		return nil
	}
	// Continue with the files after the current one, or with all of them if the current one has been dropped.
	current := r.segments[0]
	after := 1 + slices.IndexFunc(latest, func(s segment) bool { return os.SameFile(s.info, current.info) })
	closeSegments(latest[:after])
	r.segments = append(r.segments, latest[after:]...)
	r.segments[0].info, err = current.file.Stat()
	return err
}
