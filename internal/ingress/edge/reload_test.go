package edge

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestPageReloadsAfterAFailedWakeAsTheBackoffAllows(t *testing.T) {
	const html = "Accept: text/html\n"
	eachPath(t, func(t *testing.T, w remote) {
		s := w.newSite(t, "")
		s.gate.Refuse(&gate.Refusal{Reason: gate.WakeFailed, RetryAt: time.Now()})
		s.expect(s.send("GET /", html, ""), 503, "wake-failed", `http-equiv="refresh" content="1"`)
		s.gate.Refuse(&gate.Refusal{Reason: gate.WakeTimeout, RetryAt: time.Now().Add(time.Hour)})
		s.expect(s.send("GET /", html, ""), 503, "wake-timeout", `http-equiv="refresh" content="10"`)

		// A form must not be posted again, and a stopped app does not come back by itself.
		for request, reason := range map[string]gate.Reason{"POST /": gate.WakeFailed, "GET /": gate.Stopped} {
			s.gate.Refuse(&gate.Refusal{Reason: reason})
			resp, err := http.ReadResponse(bufio.NewReader(s.send(request, html, "")), nil)
			check.OK(t, err)
			if page, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusServiceUnavailable || strings.Contains(string(page), "refresh") {
				t.Errorf("%s, when %s: got %s:\n%s", request, reason, resp.Status, page)
			}
		}
	})
}

func TestBrowsersGiveUpOnAnInstanceThatKeepsFailing(t *testing.T) {
	var wakes failedWakes
	first := time.Now()
	now := first
	for wakes.add("app", now, now) {
		for range 60 { // Each start takes a minute to fail.
			now = now.Add(time.Second)
			wakes.extend("app", now, now)
		}
		if now.Sub(first) > time.Hour {
			t.Fatal("they never do")
		}
	}
	if now.Sub(first) != reloadFor {
		t.Errorf("they gave up after %s, want %s", now.Sub(first), reloadFor)
	}
	if !wakes.add("other", now, now) {
		t.Error("they gave up on another instance too")
	}
	if later := now.Add(time.Hour); !wakes.add("app", later, later) {
		t.Error("a browser that comes much later does not try at all")
	}
}
