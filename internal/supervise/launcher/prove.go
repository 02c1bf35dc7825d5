package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/supervise/handshake"
	"github.com/torpor-host/torpor/internal/supervise/probe"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// askTimeout bounds an idle command, and a request for the next due time.
	askTimeout   = 30 * time.Second
	maxDueReply  = 4 << 10
	releaseRetry = 250 * time.Millisecond
	// releasePatience is how long a release may fail before other evidence will do.
	releasePatience = 2 * time.Second
)

// prover asks one launch whether it may sleep. Its fields are set under the
// instance's lock; each piece of work waits for the one before.
type prover struct {
	cancel    context.CancelFunc // of the proof under way
	idle      <-chan struct{}    // closed when the last piece of work has ended; nil before the first
	handshake *handshake.Client  // nil if the app has none
}

// enqueue runs work after the prover's earlier work. The caller holds the instance's lock.
func (p *launch) enqueue(work func()) {
	if m := p.manifest(); p.prover.handshake == nil && m.Handshake != nil {
		cfg := p.cfg
		p.prover.handshake = &handshake.Client{
			Config: m.Handshake, Subject: string(p.Label.Instance), Key: cfg.Keys.Handshake(), Transport: p.upstream,
			Scheme: cfg.Site.Scheme(), Host: cfg.Site.Authority(p.Resolved), StopTime: m.Stop.Grace.Std(),
		}
	}
	earlier, done := p.prover.idle, make(chan struct{})
	p.prover.idle = done
	p.helpers.Go(func() {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		// The step that asked for this has a record to append before it lets go.
		p.Report(lifecycle.Look{})
		work()
	})
}

func (p *launch) Prove(attempt uint64) {
	ctx, cancel := context.WithCancel(p.wanted)
	p.prover.cancel = cancel
	p.enqueue(func() {
		defer cancel()
		_ = p.awaitThawed(ctx) // If it has been cut short, the proof says so.
		objection := p.prove(ctx, attempt)
		p.Report(lifecycle.Proved{Attempt: attempt, Objection: objection})
	})
}

// prove asks in each way that the manifest names. The handshake goes last, so
// that its proof is fresh when the app is stopped.
func (p *launch) prove(ctx context.Context, attempt uint64) lifecycle.Objection {
	m := p.manifest()
	for _, ask := range []struct {
		code    lifecycle.AwakeCode
		applies bool
		do      func(context.Context) error
	}{
		{lifecycle.AwakeIdleCommand, !m.Sleep.IdleCommand.IsZero(), p.askIdleCommand},
		{lifecycle.AwakeNextDue, m.Sleep.NextDue != "", p.askNextDue},
		{lifecycle.AwakeHandshake, m.Handshake != nil, func(ctx context.Context) error { return p.shakeHands(ctx, attempt) }},
	} {
		if !ask.applies {
			continue
		}
		if err := ask.do(ctx); err != nil {
			return lifecycle.Objection{Code: ask.code, Detail: err.Error()}
		}
	}
	return lifecycle.Objection{}
}

func withAskTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, askTimeout, fmt.Errorf("no answer in %s", human.Duration(askTimeout)))
}

func (p *launch) askIdleCommand(ctx context.Context) error {
	ctx, cancel := withAskTimeout(ctx)
	defer cancel()
	return probe.Succeeds(ctx, "sleep.idle_command", p.check(p.manifest().Sleep.IdleCommand))
}

// askNextDue sets the alarm that the app names. If that is soon, it is then the
// alarm that keeps the instance awake.
func (p *launch) askNextDue(ctx context.Context) error {
	ctx, cancel := withAskTimeout(ctx)
	defer cancel()
	sleep := p.manifest().Sleep
	resp, err := p.call(ctx, http.MethodGet, sleep.NextDue, nil)
	if err != nil {
		return fmt.Errorf("GET %s: %w", sleep.NextDue, cmp.Or(context.Cause(ctx), err))
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s answered %d", sleep.NextDue, resp.StatusCode)
	}
	due, err := parseDue(io.LimitReader(resp.Body, maxDueReply))
	if err != nil {
		return fmt.Errorf("GET %s %w", sleep.NextDue, err)
	}
	var alarm lifecycle.Alarm
	if !due.IsZero() {
		// Nothing says when the work ends, so it gets an idle window from its time.
		alarm = lifecycle.Alarm{Wake: due, Deadline: time.Now().Add(max(time.Until(due), 0) + sleep.Idle.Std())}
	}
	p.cfg.Timers.SetAlarm(p.Resolved.Instance, alarm)
	return p.cfg.Journal.Flush(ctx)
}

// parseDue reads {"due": UNIX}. It returns the zero time for 0.
func parseDue(r io.Reader) (time.Time, error) {
	const year5000 = 1e11 // A larger number is surely in milliseconds.
	var reply struct {
		Due *float64 `json:"due"`
	}
	if json.NewDecoder(r).Decode(&reply) != nil || reply.Due == nil || *reply.Due < 0 || *reply.Due > year5000 {
		return time.Time{}, errors.New(`did not answer {"due": UNIX_SECONDS}`)
	}
	if *reply.Due == 0 {
		return time.Time{}, nil
	}
	return time.UnixMilli(int64(*reply.Due * 1000)), nil
}

func (p *launch) shakeHands(ctx context.Context, attempt uint64) error {
	journal := p.cfg.Journal
	// A successor must know that there may be a drain to release.
	if err := journal.Flush(ctx); err != nil {
		return err
	}
	err := p.prover.handshake.Prove(ctx, func(deadline time.Time) error {
		var alarm lifecycle.Alarm
		if !deadline.IsZero() {
			alarm = lifecycle.Alarm{Wake: deadline.Add(-p.manifest().Handshake.WakeLead.Std()), Deadline: deadline}
		}
		p.Report(lifecycle.Armed{Attempt: attempt, Alarm: alarm})
		return journal.Flush(ctx)
	})
	if err != nil {
		return fmt.Errorf("the handshake refused: %w", err)
	}
	return nil
}

func (p *launch) AwaitRuns() {
	ctx, cancel := context.WithCancel(p.wanted)
	p.prover.cancel = cancel
	p.enqueue(func() {
		defer cancel()
		// A successor must know that there may be a drain to release.
		err := cmp.Or(p.awaitThawed(ctx), p.cfg.Journal.Flush(ctx))
		if err == nil {
			err = p.prover.handshake.AwaitRuns(ctx)
		}
		if err != nil {
			p.output.fromNode("the swap does not wait any longer for its runs: " + err.Error())
		}
		p.Report(lifecycle.RunsEnded{Launch: p.Label.ID})
	})
}

func (p *launch) CancelProof() {
	if p.prover.cancel != nil {
		p.prover.cancel()
	}
	p.enqueue(func() { p.Report(lifecycle.ProofCancelled{Launch: p.Label.ID, Trouble: p.cancelProof()}) })
}

// cancelProof returns once the app admits work again or is to stop, with what went
// wrong if the app never said so itself.
func (p *launch) cancelProof() (trouble string) {
	for began := time.Now(); p.prover.handshake != nil; {
		err := p.prover.handshake.Cancel(p.wanted)
		if err == nil {
			break
		}
		if time.Since(began) > releasePatience && p.answersVisitors() {
			return "the handshake could not be released: " + err.Error()
		}
		if wait.For(p.wanted, releaseRetry) != nil {
			return ""
		}
	}
	return ""
}

// answersVisitors reports whether the app is not drained, going by its home
// page, which a drained app answers with 503.
func (p *launch) answersVisitors() bool {
	ctx, cancel := context.WithTimeout(p.wanted, releasePatience)
	defer cancel()
	site := p.cfg.Site
	req, err := proxy.NewRequest(ctx, http.MethodGet, site.Scheme(), site.Authority(p.Resolved), "/")
	if err != nil {
		return false
	}
	resp, err := p.upstream.RoundTrip(req)
	if err != nil {
		return false
	}
	_ = resp.Body.Close()
	return resp.StatusCode < http.StatusInternalServerError
}
