package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

type kind string

const (
	get      kind = "GET"
	post     kind = "POST"
	socket   kind = "WebSocket"
	reminder kind = "timer set"
)

var kinds = []kind{get, post, socket, reminder}

type span struct{ from, to time.Time }

func (s span) overlaps(other span) bool { return !s.to.Before(other.from) && !other.to.Before(s.from) }

// request is one that has ended.
type request struct {
	span
	connected time.Time // when its connection was opened
	edge      string
	kind      kind
	app       name.App
	number    int
	err       error // nil if it was answered
}

func (r request) String() string {
	return fmt.Sprintf("%s %d to %s through %s, at %s for %s: %v", r.kind, r.number, r.app, r.edge, r.from.Format(time.StampMilli), r.to.Sub(r.from), r.err)
}

// hang is the age beyond which a request counts as hung, so that a later kill does not excuse its loss.
const hang = 15 * time.Second

// kill is the period from killing a process until it is gone. A restart and a
// move count as kills for WebSockets, which they end by design.
type kill struct {
	span
	cause cause
	apps  []name.App // whose requests passed through the process
	edge  string     // the address at which it took visitors, if it was a node
}

// cause is why a request was lost.
type cause string

const (
	killedApp   cause = "app killed"
	killedNode  cause = "node killed"
	endedStream cause = "restart or move"
	unexplained cause = "unexplained"
)

// promise is a request that an app has acknowledged.
type promise struct {
	kind kind
	app  name.App
}

// ledger is what the visitors saw, and what was killed meanwhile.
type ledger struct {
	numbers atomic.Int64

	mu       sync.Mutex // guards the rest, until the visitors have left
	sent     map[kind]int
	promises map[int]promise // the POSTs and timers, by number
	lost     []request
	kills    []kill
	slowest  time.Duration
}

func newLedger() *ledger { return &ledger{sent: map[kind]int{}, promises: map[int]promise{}} }

func (l *ledger) nextNumber() int { return int(l.numbers.Add(1)) }

func (l *ledger) enter(r request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent[r.kind]++
	l.slowest = max(l.slowest, r.to.Sub(r.from))
	switch {
	case r.err != nil:
		l.lost = append(l.lost, r)
	case r.kind == post || r.kind == reminder:
		l.promises[r.number] = promise{r.kind, r.app}
	}
}

func (l *ledger) noteKill(k kill) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kills = append(l.kills, k)
}

func (l *ledger) explain(r request) cause {
	if errors.Is(r.err, errWrongAnswer) {
		return unexplained
	}
	for _, k := range l.kills {
		switch {
		case k.from.Sub(r.from) > hang: // The request had hung already, and the kill only ended it.
		case k.cause == endedStream && r.kind != socket:
		case k.edge == r.edge && k.overlaps(span{r.connected, r.to}): // A connection dies with its node.
			return k.cause
		case slices.Contains(k.apps, r.app) && k.overlaps(r.span):
			return k.cause
		}
	}
	return unexplained
}

// sinceKill describes when a request was made relative to the last kill that
// affected it, as a clue to its loss.
func (l *ledger) sinceKill(r request) string {
	clue := "before any kill"
	for _, k := range l.kills {
		if (k.edge == r.edge || slices.Contains(k.apps, r.app)) && k.from.Before(r.to) {
			clue = fmt.Sprintf("%s after %q", r.from.Sub(k.to), k.cause)
		}
	}
	return clue
}
