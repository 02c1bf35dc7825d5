package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/server/api/types"
)

func TestControlSocketRefusals(t *testing.T) {
	t.Parallel()
	a := startNode(t).deploy("blog", sweep(rarely, `path = "/tick"`))
	c, later := a.caller(), time.Now().Add(time.Hour)
	good := onceBody(later, "/tick")
	for _, bad := range [][2]string{
		{"/schedule/x", "{"}, {"/schedule/x", `{"at": "soon", "path": "/tick"}`}, {"/schedule/x", `{"path": "/tick"}`},
		{"/schedule/x", onceBody(later, "tick")}, {"/schedule/x", onceBody(later, "//blog.localhost/tick")},
		{"/schedule/x", onceBody(later.AddDate(2, 0, 0), "/tick")}, {"/schedule/Not_A_Name", good},
		{"/busy/x", `{}`}, {"/busy/x", `{"ttl": "25h"}`},
	} {
		c.expect(http.StatusBadRequest, http.MethodPut, bad[0], bad[1])
	}
	for _, token := range []string{"", "wrong", c.token + "x"} {
		caller{app: a, socket: c.socket, token: token}.expect(http.StatusUnauthorized, http.MethodPut, "/schedule/x", good)
	}
	c.expect(http.StatusConflict, http.MethodPut, "/schedule/sweep", good)
	c.expect(http.StatusConflict, http.MethodDelete, "/schedule/sweep", "")
	equal(t, "timers", len(decode[[]types.Timer](t, c.expect(http.StatusOK, http.MethodGet, "/schedule", ""))), 1)

	for i := range 1000 {
		c.setOnce(fmt.Sprint("timer-", i), later, "/tick")
	}
	c.expect(http.StatusTooManyRequests, http.MethodPut, "/schedule/one-more", good)
	c.setOnce("timer-0", later.Add(time.Hour), "/tick")
}

func TestControlSocketUnderALongStatePath(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Dir = filepath.Join(n.Dir, strings.Repeat("long", 40))
	must(t, os.Mkdir(n.Dir, 0o755))
	n.start()
	a := n.deploy("blog")
	c := a.caller()
	equal(t, "the app dials it", a.attempt("dial", c.socket), "done")
	n.kill()
	n.start()
	c.setOnce("remind", time.Now(), "/tick")
	a.await("tick", 1)
}

func TestScheduleListFields(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", sweep(rarely, `timezone = "Europe/Dublin"`, `path = "/tick"`))
	n.run("schedule", "run", a.name, "sweep")
	timer := decode[[]map[string]any](t, n.run("schedule", "ls", a.name, "--json"))[0]
	equal(t, "fields", slices.Sorted(maps.Keys(timer)),
		strings.Fields("attempts command holds_awake kind last_at last_ms last_status name next_at path runs spec timezone"))
	for field, want := range map[string]any{
		"name": "sweep", "kind": "schedule", "spec": "cron 0 0 29 2 *", "timezone": "Europe/Dublin", "path": "/tick",
		"command": nil, "last_status": 200.0, "attempts": 0.0, "holds_awake": false,
	} {
		equal(t, field, timer[field], want)
	}
	contains(t, n.run("schedule", "ls", a.name), "sweep", "POST /tick answered 200")
}

func TestScheduleThatHoldsAwakeIsWarnedOf(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.app("blog")
	for _, every := range []string{"5m", "1h"} {
		a.configure(sweep(`every = "`+every+`"`, `path = "/tick"`))
		for _, command := range [][]string{{"check", a.dir}, {"deploy", a.dir}, {"schedule", "ls", a.name}} {
			warned := strings.Contains(n.exits(0, command...), "keeps the app awake")
			equal(t, command[0]+" warns of every "+every, warned, every == "5m")
		}
		equal(t, "holds_awake of every "+every, a.timers()[0].KeepsAwake, every == "5m")
	}
}

func TestScheduleNext(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for _, test := range []struct{ cron, zone, from, want string }{
		{"30 2 * * *", "America/Los_Angeles", "2025-03-09T00:00:00-08:00", "2025-03-09T03:00:00-07:00 2025-03-10T02:30:00-07:00"},
		{"30 1 * * *", "America/New_York", "2025-11-02T00:00:00-04:00", "2025-11-02T01:30:00-04:00 2025-11-03T01:30:00-05:00"},
		{"*/15 * * * *", "America/New_York", "2025-11-02T01:30:00-04:00", "2025-11-02T01:45:00-04:00 2025-11-02T01:00:00-05:00"},
		{"0 0 29 2 *", "UTC", "2025-01-01T00:00:00Z", "2028-02-29T00:00:00Z 2032-02-29T00:00:00Z"},
	} {
		got := n.run("schedule", "next", "cron "+test.cron, "--timezone", test.zone, "--from", test.from, "--count", "2")
		equal(t, test.cron, strings.Fields(got), strings.Fields(test.want))
	}
	contains(t, n.exits(2, "schedule", "next", "cron 0 0 30 2 *"), "never")
	contains(t, n.exits(2, "schedule", "next", "cron TZ=0"), "TZ")
	contains(t, n.exits(2, "schedule", "next", "cron @daily", "--timezone", "Mars/Olympus"), "Mars/Olympus")
	contains(t, n.exits(2, "schedule", "next", "every 1s"), "1m")
}
