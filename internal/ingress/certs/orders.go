package certs

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
)

const (
	ordersAtOnce = 4
	orderTimeout = 10 * time.Minute
	// Failed orders back off, because authorities limit failures too, and any visitor can cause an attempt.
	minBackoff = time.Minute
	maxBackoff = time.Hour
	// maxRenewalPause keeps a jump of the clock from going unnoticed.
	maxRenewalPause = 10 * time.Minute
)

// run makes orders and renews certificates, visited or not, until ctx ends.
func (i *issued) run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(i.stopped)
	for range ordersAtOnce {
		workers.Go(func() { i.work(ctx) })
	}
	if i.authority.shared != nil {
		workers.Go(func() { i.follow(ctx) })
	}
	for _, subject := range i.authority.stored(ctx) {
		i.entry(ctx, subject)
	}
	for {
		select {
		case <-time.After(i.renewDue()):
		case <-i.changed:
		case <-ctx.Done():
			return
		}
	}
}

// renewDue queues each certificate that has used two thirds of its life, and returns how long it
// is until the next is due. Renewals leave half of the queue free for visitors.
func (i *issued) renewDue() time.Duration {
	i.mu.Lock()
	defer i.mu.Unlock()
	pause := maxRenewalPause
	for _, e := range i.entries {
		if e.cert == nil {
			continue
		}
		if wait := max(untilDue(e.cert), time.Until(e.notUntil)); wait > 0 {
			pause = min(pause, wait)
		} else if len(i.queue) < maxQueued/2 {
			i.enqueue(e)
		}
	}
	return pause
}

func lifetime(cert *tls.Certificate) time.Duration {
	return cert.Leaf.NotAfter.Sub(cert.Leaf.NotBefore)
}

// untilDue returns how long it is until a certificate is to be renewed.
func untilDue(cert *tls.Certificate) time.Duration {
	return time.Until(cert.Leaf.NotAfter) - lifetime(cert)/3
}

// cooldown returns how long to wait after obtaining a certificate before ordering another.
// Without it, a wrong clock would make every new certificate seem due at once.
func cooldown(cert *tls.Certificate) time.Duration {
	if wait := untilDue(cert); wait > 0 {
		return min(wait, lifetime(cert)/3)
	}
	return lifetime(cert) / 3
}

func (i *issued) work(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case e := <-i.queue:
			if i.needs(e.subject) {
				i.order(ctx, e)
			} else {
				i.discard(ctx, e)
			}
			i.noteChange()
		}
	}
}

func (i *issued) order(ctx context.Context, e *entry) {
	bounded, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	cert, ordered, err := i.authority.order(bounded, e.subject)
	pause := i.record(e, cert)
	if ordered {
		i.log.Info("got a certificate", "for", e.subject, "until", cert.Leaf.NotAfter)
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case cert != nil:
		i.log.Warn("a certificate is in use, but not every node may have stored it", "for", e.subject, "error", err)
	default:
		i.log.Warn("no certificate was issued", "for", e.subject, "next_attempt_after", pause, "error", err)
	}
}

// record ends an order, which has failed if cert is nil, and returns the pause before the next order.
func (i *issued) record(e *entry, cert *tls.Certificate) (pause time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if cert != nil {
		e.cert = cert
		e.failures = 0
		pause = cooldown(cert)
	} else {
		pause = backoff.Nth(e.failures, minBackoff, maxBackoff)
		e.failures++
	}
	close(e.ordering)
	e.ordering, e.notUntil = nil, time.Now().Add(pause)
	return pause
}

// discard drops a certificate whose hosts have gone.
func (i *issued) discard(ctx context.Context, e *entry) {
	if err := i.authority.remove(ctx, e.subject); err != nil {
		i.log.Warn("a certificate that is no longer needed could not be deleted", "for", e.subject, "error", err)
	}
	i.record(e, nil)
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.entries, e.subject)
}
