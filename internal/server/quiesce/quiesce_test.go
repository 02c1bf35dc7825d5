package quiesce

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// begin makes a call that takes a while, and returns who answers it, and how.
func begin(t *Barrier, takes time.Duration, first func(context.Context)) <-chan string {
	own := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		first(r.Context())
		select {
		case <-time.After(takes):
			_, _ = io.WriteString(w, "own")
		case <-r.Context().Done():
			if cause := context.Cause(r.Context()); errors.Is(cause, ErrHandedOver) {
				Repeat(r.Context())
			} else {
				_, _ = io.WriteString(w, cause.Error())
			}
		}
	})
	successor := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "successor") })
	answer := make(chan string, 1)
	go func() {
		w := httptest.NewRecorder()
		t.Handler(own, successor).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/build", nil))
		answer <- w.Body.String()
	}()
	synctest.Wait()
	return answer
}

func ordinary(context.Context) {}

func expect(t *testing.T, answer <-chan string, want string) {
	t.Helper()
	if got := <-answer; got != want {
		t.Errorf("got the answer %q, want %q", got, want)
	}
}

func TestPauseFindsAMomentAmongOverlappingCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stile Barrier
		first, paused := begin(&stile, 100*time.Millisecond, ordinary), make(chan error)
		go func() { paused <- stile.Pause(t.Context(), false) }()
		synctest.Wait()
		second := begin(&stile, time.Hour, ordinary)
		if err := <-paused; err != nil {
			t.Fatal(err)
		}
		expect(t, first, "own")
		stile.Redirect()
		expect(t, second, "successor")
	})
}

func TestLongCallHoldsUpThePauseAndNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stile Barrier
		long, paused := begin(&stile, time.Hour, ordinary), make(chan error)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		go func() { paused <- stile.Pause(ctx, false) }()
		synctest.Wait()
		began := time.Now()
		expect(t, begin(&stile, 0, ordinary), "own")
		if time.Since(began) > 2*brief {
			t.Errorf("another call was held for %s", time.Since(began))
		}
		if err := <-paused; err == nil || !strings.Contains(err.Error(), "POST /build has been under way for 1m") {
			t.Errorf("got %v, want the call named", err)
		}
		if err := stile.Pause(t.Context(), true); err != nil {
			t.Fatal(err)
		}
		expect(t, long, errForced.Error())
	})
}

func TestCallsThatStandAsideDoNotHoldUpThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stile Barrier
		outlasting := begin(&stile, time.Hour, StepAside)
		waiting := begin(&stile, time.Hour, Interruptible)
		began := time.Now()
		if err := stile.Pause(t.Context(), false); err != nil || time.Since(began) > 0 {
			t.Fatalf("the pause took %s: %v", time.Since(began), err)
		}
		stile.Redirect()
		expect(t, waiting, "successor")
		expect(t, outlasting, "own")
	})
}
