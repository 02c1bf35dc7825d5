package access

import (
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/htpasswd"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// locked lets in ann, whose password is "secret".
var locked = &manifest.Access{BasicAuth: []htpasswd.Line{"ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="}}

func visit(g *Guard, instance name.Instance, rules *manifest.Access, client, user, password string) Verdict {
	r := &http.Request{Header: http.Header{}}
	if user != "" {
		r.SetBasicAuth(user, password)
	}
	return g.Check(instance, rules, netip.MustParseAddr(client), r)
}

func expect(t *testing.T, what string, got, want Verdict) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestOnlyAListedUserWithTheirPasswordGetsIn(t *testing.T) {
	g := NewGuard(1)
	for range 2 { // The second time, the right one is remembered.
		expect(t, "right", visit(g, "app", locked, "10.0.0.1", "ann", "secret"), Verdict{User: "ann"})
		expect(t, "wrong", visit(g, "app", locked, "10.0.0.1", "ann", "guess"), Verdict{Refused: Auth})
		expect(t, "another's", visit(g, "app", locked, "10.0.0.1", "bob", "secret"), Verdict{Refused: Auth})
		expect(t, "none", visit(g, "app", locked, "10.0.0.1", "", ""), Verdict{Refused: Auth})
	}
	changed := &manifest.Access{BasicAuth: []htpasswd.Line{"ann:{SHA}AAAAAAAAAAAAAAAAAAAAAAAAAAA="}}
	expect(t, "after a change", visit(g, "app", changed, "10.0.0.1", "ann", "secret"), Verdict{Refused: Auth})
}

func TestRateIsPerClientAndInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, rules := NewGuard(1), &manifest.Access{Rate: manifest.Rate{PerSecond: 2, Burst: 3}}
		limited := Verdict{Refused: Rate, RetryAfter: 500 * time.Millisecond}
		for range 3 {
			expect(t, "in the burst", visit(g, "app", rules, "2001:db8::1", "", ""), Verdict{})
		}
		expect(t, "the same /64", visit(g, "app", rules, "2001:db8::2", "", ""), limited)
		expect(t, "another /64", visit(g, "app", rules, "2001:db8:0:1::1", "", ""), Verdict{})
		expect(t, "another instance", visit(g, "app/acme", rules, "2001:db8::1", "", ""), Verdict{})
		time.Sleep(limited.RetryAfter)
		expect(t, "after the wait", visit(g, "app", rules, "2001:db8::1", "", ""), Verdict{})
		expect(t, "and again", visit(g, "app", rules, "2001:db8::1", "", ""), limited)
	})
}

func TestFloodOfAddressesIsForgottenButNotAPersistentClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, rate := newRates(), manifest.Rate{PerSecond: 1, Burst: 1}
		r.fullAt.generation = 100
		persistent, other := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("10.0.0.0")
		r.spend("app", persistent, rate)
		for range 1000 {
			other = other.Next()
			if r.spend("app", other, rate) > 0 || r.spend("app", persistent, rate) == 0 {
				t.Fatalf("at %s the limits went wrong", other)
			}
		}
		if kept := len(r.fullAt.newer) + len(r.fullAt.older); kept > 200 {
			t.Errorf("%d clients are remembered", kept)
		}
	})
}

func TestGuessesStarveNeitherAKnownUserNorAnotherApp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, busy := NewGuard(1), Verdict{Refused: Rate, RetryAfter: time.Second}
		visit(g, "app", locked, "10.0.0.1", "ann", "secret")
		leave, _ := g.passwords.queue.enter(requester{app: "app"}) // A check that takes its time.
		var guessers sync.WaitGroup
		for n := range maxPerApp - 1 {
			guessers.Go(func() { visit(g, "app", locked, "10.0.1."+strconv.Itoa(n/maxPerClient), "ann", strconv.Itoa(n)) })
			synctest.Wait()
			if n == maxPerClient-1 {
				expect(t, "past a client's limit", visit(g, "app", locked, "10.0.1.0", "ann", "more"), busy)
			}
		}
		expect(t, "past the app's limit", visit(g, "app/acme", locked, "10.0.2.1", "ann", "more"), busy)
		expect(t, "a known user", visit(g, "app", locked, "10.0.1.0", "ann", "secret"), Verdict{User: "ann"})

		other := make(chan func())
		go func() {
			leave, _ := g.passwords.queue.enter(requester{app: "other"})
			other <- leave
		}()
		synctest.Wait()
		leave()
		leave = <-other
		synctest.Wait()
		g.passwords.queue.mu.Lock()
		waiting := g.passwords.queue.lanes["app"].total
		g.passwords.queue.mu.Unlock()
		if waiting != maxPerApp-1 {
			t.Errorf("%d guesses went before the other app", maxPerApp-1-waiting)
		}
		guessers.Wait() // They give up.
		leave()
		if len(g.passwords.queue.lanes) > 0 {
			t.Errorf("lanes are left: %v", g.passwords.queue.lanes)
		}
	})
}

func TestRequestsWithOnePasswordShareACheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGuard(1)
		leave, _ := g.passwords.queue.enter(requester{app: "app"})
		var requests sync.WaitGroup
		for range 2 * maxPerApp {
			requests.Go(func() { expect(t, "asset", visit(g, "app", locked, "10.0.0.1", "ann", "secret"), Verdict{User: "ann"}) })
		}
		synctest.Wait()
		leave()
		requests.Wait()
	})
}
