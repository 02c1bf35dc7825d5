package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// rarely is a schedule's time for tests that run it by hand.
const rarely = `cron = "0 0 29 2 *"`

// testAppAs returns the test app in one of its modes, as a command in TOML.
func testAppAs(mode string) string { return fmt.Sprintf("[%q, %q]", testApp, mode) }

// sweep declares one schedule of that name.
func sweep(keys ...string) string {
	return `schedule = [{ name = "sweep", ` + strings.Join(keys, ", ") + " }]"
}

// set turns on a switch with a text. It renames the file into place, so the app never reads part of the text.
func (a *app) set(name, text string) {
	a.t.Helper()
	check.OK(a.t, os.Rename(check.Write(a.t, a.switches, name+".new", text), filepath.Join(a.switches, name)))
}

// awaitAwakeFor waits until the instance is awake for a reason, and returns its detail.
func (a *app) awaitAwakeFor(code lifecycle.AwakeCode) (detail string) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s is held by %s", a.name, code), func() bool {
		for _, hold := range a.status().AwakeBecause {
			if hold.Code == code {
				detail = hold.Detail
				return true
			}
		}
		return false
	})
	return detail
}

// refusesSleep orders a sleep that must fail, and returns why it did.
func (a *app) refusesSleep() string {
	a.t.Helper()
	return a.node.exits(1, "sleep", a.name)
}

func (a *app) eventsOf(kind lifecycle.Kind) []journal.Event {
	a.t.Helper()
	return slices.DeleteFunc(a.events(), func(e journal.Event) bool { return e.Kind != kind })
}

// awaitEvent waits for the count-th event of a kind, and returns it.
func (a *app) awaitEvent(kind lifecycle.Kind, count int) journal.Event {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s has %s event %d", a.name, kind, count), func() bool { return len(a.eventsOf(kind)) >= count })
	return a.eventsOf(kind)[count-1]
}

// sequence returns the kinds of the test app's entries, among those given, in order.
func (a *app) sequence(kinds ...string) string {
	a.t.Helper()
	var found []string
	for _, e := range a.recorded(kinds...) {
		found = append(found, e.kind)
	}
	return strings.Join(found, " ")
}

func (a *app) timers() []types.Timer {
	a.t.Helper()
	return check.Decode[[]types.Timer](a.t, a.node.run("schedule", "ls", a.name, "--json"))
}

// assertAlarm checks that the instance's only timer is an alarm that rings at a time.
func (a *app) assertAlarm(at time.Time) {
	a.t.Helper()
	var got []string
	for _, timer := range a.timers() {
		got = append(got, fmt.Sprint(timer.Kind, " ", timer.NextAt.UTC()))
	}
	check.Equal(a.t, "timers", got, []string{fmt.Sprint("alarm ", at.UTC())})
}

// tick is what the test app recorded of a tick's request.
type tick struct{ Method, Host, Authorization, Name, Kind, At string }

func (a *app) awaitTick(count int) tick {
	a.t.Helper()
	return check.Decode[tick](a.t, a.await("tick", count).detail)
}

// caller calls the control socket as an instance would.
type caller struct {
	app           *app
	socket, token string
}

// caller visits the app to learn its socket and token.
func (a *app) caller() caller {
	a.t.Helper()
	env := a.environment()
	return caller{app: a, socket: env["TORPOR_CONTROL_SOCKET"], token: env["TORPOR_TOKEN"]}
}

// expect makes a call that must get the status, and returns the reply's body.
func (c caller) expect(status int, method, target, body string) string {
	t := c.app.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://torpor"+target, strings.NewReader(body))
	check.OK(t, err)
	req.Header.Set("Authorization", "Bearer "+c.token)
	transport := http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", c.socket)
	}}
	resp, err := transport.RoundTrip(req)
	check.OK(t, err)
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	check.OK(t, err)
	if resp.StatusCode != status {
		t.Fatalf("%s %s %s: got %d, want %d\n%s", method, target, body, resp.StatusCode, status, text)
	}
	return string(text)
}

func onceBody(at time.Time, path string) string {
	return fmt.Sprintf(`{"at": %q, "path": %q}`, at.Format(time.RFC3339Nano), path)
}

func (c caller) setOnce(name string, at time.Time, path string) {
	c.app.t.Helper()
	c.expect(http.StatusNoContent, http.MethodPut, "/schedule/"+name, onceBody(at, path))
}
