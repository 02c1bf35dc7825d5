package handshake_test

import (
	"net/http"
	"testing"
	"time"
)

func TestReleaseUsesTheOwnerThatItKnowsOnce(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		c := a.client()
		for range 2 {
			a.equal("Prove", c.Prove(t.Context(), ignore), nil)
			a.releases(c)
			a.releases(c)
		}
		a.called("take read read release take read read release")
	})
}

func TestNewClientReleasesWhatACrashLeft(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.releases(a.client())
		a.equal("Prove", a.client().Prove(t.Context(), ignore), nil)
		a.releases(a.client())
		a.called("find take read read find release")
	})
}

func TestDrainThatWasAlreadyTakenIsReleased(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.owner = "earlier"
		c := a.client()
		a.failed(c.Prove(t.Context(), ignore), "already drained")
		a.releases(c)
		a.called("take find release")
	})
}

func TestConflictOnReleaseIsCheckedByARead(t *testing.T) {
	for owner, want := range map[string]string{"": "release find", "another": "release find release"} {
		each(t, withEither, func(t *testing.T, a *app) {
			c := a.client()
			a.equal("Prove", c.Prove(t.Context(), ignore), nil)
			a.owner, a.calls = owner, nil
			a.releases(c)
			a.called(want)
		})
	}
}

func TestReleaseCanBeRepeatedAfterALostReply(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.faults = map[int]fault{4: lose}
		c := a.client()
		a.equal("Prove", c.Prove(t.Context(), ignore), nil)
		a.failed(c.Cancel(t.Context()), "was lost")
		a.releases(c)
	})
}

func TestAppWithNoHandshakeHasNothingToRelease(t *testing.T) {
	for _, c := range []struct {
		always fault
		calls  string
	}{
		{answer(http.StatusNotFound, "not found"), "take find"},
		{answer(http.StatusUnauthorized, ""), "take find"},
		{answer(http.StatusFound, ""), "take find find"},
		{answer(http.StatusOK, "<!doctype html>"), "take find find"},
		{answer(http.StatusOK, `{"hello":"world"}`), "take find find"},
	} {
		each(t, withEither, func(t *testing.T, a *app) {
			a.always = c.always
			client := a.client()
			a.failed(client.Prove(t.Context(), ignore), "the app")
			a.releases(client)
			a.releases(a.client())
			a.called(c.calls)
		})
	}
}

func TestRejectedTakeDoesNotHideAnEarlierDrain(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.faults = map[int]fault{1: lose, 2: answer(http.StatusTooManyRequests, ""), 3: answer(http.StatusTooManyRequests, "")}
		c := a.client()
		a.failed(c.Prove(t.Context(), ignore), "was lost")
		a.failed(c.Prove(t.Context(), ignore), "429")
		a.failed(c.Cancel(t.Context()), "429")
		a.releases(c)
	})
}

func TestReleaseFailsUntilAnyDrainMustHaveExpired(t *testing.T) {
	for _, f := range []fault{lose, flood, answer(http.StatusServiceUnavailable, ""), answer(http.StatusOK, `{"draining":true}`)} {
		each(t, withEither, func(t *testing.T, a *app) {
			a.always = f
			c := a.client()
			a.failed(c.Cancel(t.Context()), "the app")
			time.Sleep(5*time.Minute - time.Second)
			a.failed(c.Cancel(t.Context()), "the app")
			time.Sleep(time.Second)
			a.releases(c)
		})
	}
}

func TestReleaseGivesUpOnAnAppThatKeepsItsDrain(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.always = func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodDelete {
				return answer(http.StatusConflict, "")(r)
			}
			return answer(http.StatusOK, `{"draining":true,"ownerId":"x"}`)(r)
		}
		a.failed(a.client().Cancel(t.Context()), "will not end its drain")
	})
}

func TestAppWithNoSuchPathHasNothingToReleaseAfterALostTake(t *testing.T) {
	each(t, withEither, func(t *testing.T, a *app) {
		a.always = lose
		c := a.client()
		a.failed(c.Prove(t.Context(), ignore), "was lost")
		a.always = answer(http.StatusNotFound, "")
		a.releases(c)
	})
}
