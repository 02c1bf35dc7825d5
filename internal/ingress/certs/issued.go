package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// maxQueued bounds the orders that wait for a worker.
const maxQueued = 256

// issued is the certificates that come from an authority, by subject.
type issued struct {
	authority *authority
	needs     func(subject name.Host) bool
	log       *slog.Logger
	queue     chan *entry
	changed   chan struct{} // has a token once the next renewal may be sooner
	stopped   chan struct{} // closed when no more orders will be made

	mu      sync.Mutex // guards entries, and what is in each
	entries map[name.Host]*entry
}

type entry struct {
	subject  name.Host
	cert     *tls.Certificate // nil until a certificate has been obtained
	ordering chan struct{}    // closed when the order ends; nil if no order is pending
	failures int              // in a row
	notUntil time.Time        // no order is made before this time
}

func newIssued(a *authority, needs func(name.Host) bool, log *slog.Logger) *issued {
	return &issued{
		authority: a, needs: needs, log: log, entries: make(map[name.Host]*entry),
		queue: make(chan *entry, maxQueued), changed: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
}

// get returns a subject's certificate. If there is no valid certificate, get
// waits for an order, which goes on even if ctx ends.
func (i *issued) get(ctx context.Context, subject name.Host) (*tls.Certificate, error) {
	e := i.entry(ctx, subject)
	cert, ordering := i.currentOrOrder(e)
	if ordering != nil {
		select {
		case <-ordering:
		case <-i.stopped:
		case <-ctx.Done():
		}
		i.mu.Lock()
		cert = e.cert
		i.mu.Unlock()
	}
	if cert == nil {
		return nil, fmt.Errorf("there is no certificate for %s yet", subject)
	}
	return cert, nil // An expired certificate at least lets the browser explain the problem.
}

func (i *issued) currentOrOrder(e *entry) (*tls.Certificate, <-chan struct{}) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if e.cert != nil && time.Now().Before(e.cert.Leaf.NotAfter) {
		return e.cert, nil
	}
	i.enqueue(e)
	return e.cert, e.ordering
}

// entry returns a subject's entry. A new entry starts with the stored certificate, if any.
func (i *issued) entry(ctx context.Context, subject name.Host) *entry {
	i.mu.Lock()
	e := i.entries[subject]
	i.mu.Unlock()
	if e != nil {
		return e
	}
	cert, _ := i.authority.load(ctx, subject) // An order replaces what is missing or damaged.

	i.mu.Lock()
	defer i.mu.Unlock()
	if i.entries[subject] == nil {
		i.entries[subject] = &entry{subject: subject, cert: cert}
		i.noteChange()
	}
	return i.entries[subject]
}

// enqueue queues an order, unless an order is pending, it is too soon, or the
// queue is full. The caller holds i.mu.
func (i *issued) enqueue(e *entry) {
	if e.ordering != nil || time.Now().Before(e.notUntil) {
		return
	}
	select {
	case i.queue <- e:
		e.ordering = make(chan struct{})
	default:
	}
}

func (i *issued) noteChange() {
	wait.Notify(i.changed)
}
