package handshake_test

import (
	"context"
	"testing"
	"time"
)

func TestRunsAreAwaitedUnderADrainWhateverElseTheAppHas(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.edit = func(call int, reply object) {
			set(reply, "activeRuns", max(4-call, 0))
			set(reply, "pendingWakes", 3)
			set(reply, safety+".backgroundWork", "present")
		}
		c := a.client()
		a.equal("AwaitRuns", c.AwaitRuns(t.Context()), nil)
		a.called("take read read read")
		a.releases(c)
	})
}

func TestDrainThatEndsBeforeTheRunsIsTakenAgain(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.edit = func(call int, reply object) {
			if call == 2 {
				a.owner = ""
				set(reply, "draining", false)
				set(reply, "activeRuns", 1)
			}
		}
		a.equal("AwaitRuns", a.client().AwaitRuns(t.Context()), nil)
		a.called("take read take read")
	})
}

func TestWaitForRunsSaysWhyItEndsEarly(t *testing.T) {
	for want, runs := range map[string]any{"still has 2 active runs": 2, "did not count": nil} {
		each(t, withEither, func(t *testing.T, a *app) {
			a.edit = func(_ int, reply object) { set(reply, "activeRuns", runs) }
			ctx, cancel := context.WithTimeout(t.Context(), 250*time.Millisecond)
			defer cancel()
			a.failed(a.client().AwaitRuns(ctx), want)
		})
	}
}
