package sim

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
)

func (l *launch) SetRest(rest lifecycle.Rest) {
	l.tell(fromNode, func() {
		l.logf("%s: its rest is %d", l.title, rest)
		l.spells++
		l.frozen = rest == lifecycle.Frozen || rest == lifecycle.PagedOut
		if l.process != nil {
			l.process.hibernates = rest == lifecycle.PagedOut
		}
		switch rest {
		case lifecycle.Running:
			resumed := lifecycle.Resumed{Launch: l.Label.ID, Took: time.Nanosecond}
			if l.release().resumesSlowly {
				resumed.Took = time.Hour
			}
			l.duringSpell(l.upTo(100*time.Millisecond), resumed)
		case lifecycle.CatchingUp:
			l.reached["catch-up"]++
		case lifecycle.Frozen:
			l.reached["nap"]++
			l.freeze()
		case lifecycle.PagedOut:
			l.freeze()
			outcome := lifecycle.Paged{Launch: l.Label.ID}
			if l.oneIn(5) {
				outcome.Obstacle = "swap is full"
			}
			l.duringSpell(l.upTo(time.Second), outcome)
		}
	})
}

func (l *launch) freeze() {
	l.require(!l.working, onlyIdleSleeps, "%s is frozen while it works", l.title)
	l.require(len(l.work) == 0, onlyIdleSleeps, "%s is frozen with %d in flight", l.title, len(l.work))
	switch {
	case l.calm:
	case l.oneIn(10):
		l.duringSpell(l.moment(), lifecycle.Disturbed{Launch: l.Label.ID})
	case l.oneIn(3):
		l.duringSpell(l.upTo(idle/2), lifecycle.FrozenTooLong{Launch: l.Label.ID})
	}
}

// duringSpell reports an event after a delay, unless the launch has been given another rest by then.
func (l *launch) duringSpell(delay time.Duration, event lifecycle.Event) {
	spell := l.spells
	l.after(delay, func() {
		if l.spells == spell && !l.stopped && !l.ended {
			l.Report(event)
		}
	})
}
