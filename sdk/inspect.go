package sdk

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	maxReads    = 64
	readWindow  = 2 * time.Second // in which a read may start
	readTimeout = 5 * time.Second
	maxTimers   = 128
	maxRows     = 10_000 // of one source
)

// inspector reads an app's sources from one snapshot.
type inspector[S any] struct {
	snapshot func(context.Context) (S, error)
	sources  []Source[S]
	turn     chan struct{} // holds a token while the app's code is running
}

// inspect returns what the sources report. It returns in time even if the app's code ignores
// ctx. That code then keeps the token, so goroutines cannot pile up behind it.
func (in inspector[S]) inspect(ctx context.Context) (*findings, error) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, readWindow+readTimeout)
	defer cancel()
	select {
	case in.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, errors.New("an earlier inspection has not returned")
	}
	var found findings
	result := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil { // Recover, as net/http does for a handler.
				result <- fmt.Errorf("inspection panicked: %v", p)
			}
			<-in.turn
		}()
		result <- in.readAll(ctx, started, &found)
	}()
	select {
	case err := <-result:
		return &found, err
	case <-ctx.Done():
		return nil, fmt.Errorf("inspect sources: %w", context.Cause(ctx))
	}
}

func (in inspector[S]) readAll(ctx context.Context, started time.Time, found *findings) error {
	if len(in.sources) > maxReads {
		return fmt.Errorf("there are more than %d sources", maxReads)
	}
	snapshot, err := in.snapshot(ctx)
	if err != nil {
		return fmt.Errorf("take a snapshot: %w", err)
	}
	for _, source := range in.sources {
		if time.Since(started) > readWindow {
			return fmt.Errorf("source %s: not reached within %s", source.Name, readWindow)
		}
		if err := source.readInto(ctx, snapshot, found); err != nil {
			return fmt.Errorf("source %s: %w", source.Name, err)
		}
	}
	return nil
}

func (s Source[S]) readInto(ctx context.Context, snapshot S, found *findings) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	rows, err := s.Read(ctx, snapshot)
	if err != nil {
		return err
	}
	if s.Timers {
		found.timers += len(rows)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case found.timers > maxTimers:
		return fmt.Errorf("there are more than %d timers", maxTimers)
	case len(rows) > maxRows:
		return fmt.Errorf("it has more than %d rows", maxRows)
	}
	for _, row := range rows {
		if err := found.add(s.Name, row); err != nil {
			return fmt.Errorf("row %q: %w", row.ID, err)
		}
	}
	return nil
}
