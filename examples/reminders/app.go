package main

import (
	"context"
	"log"
	"time"

	"github.com/torpor-host/torpor/sdk"
)

const retryAfter = 5 * time.Second

// app is one run of the program.
type app struct {
	periods   periods
	store     *store
	handshake *sdk.Handshake
	added     chan struct{} // tells the worker that the agenda has grown
}

func openApp(dir string, p periods) (*app, error) {
	s, err := openStore(dir, newState(p, now()))
	if err != nil {
		return nil, err
	}
	h, err := newHandshake(s, p)
	if err != nil {
		return nil, err
	}
	return &app{periods: p, store: s, handshake: h, added: make(chan struct{}, 1)}, nil
}

// work does each thing when it is due, until ctx ends. The node sends no tick:
// it only sees to it that the process is running by then.
func (a *app) work(ctx context.Context) {
	var pause time.Duration // after a failure
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.added:
			continue
		case <-time.After(max(pause, time.Until(a.store.view().Agenda.next(a.periods)))):
		}
		pause = 0
		if err := a.handshake.Do(ctx, a.doDue); err != nil && ctx.Err() == nil {
			log.Print(err)
			pause = retryAfter
		}
	}
}

func (a *app) doDue(context.Context) error {
	return a.store.update(func(s *state) error {
		s.doDue(a.periods, now())
		return nil
	})
}

// now returns the time as it will be once saved and read back.
func now() time.Time { return time.Now().UTC() }
