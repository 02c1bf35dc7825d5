package status_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestJSONHasTheFieldsThatScriptsRelyOn(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog").Add("acme")
		hostname, err := os.Hostname()
		check.OK(t, err)
		assertFields := func(got map[string]json.RawMessage, want map[string]string) {
			t.Helper()
			for key, value := range want {
				check.Equal(t, key, check.Decode[any](t, string(got[key])), check.Decode[any](t, value))
			}
		}
		type object = map[string]json.RawMessage

		asleep := map[string]string{
			"instance": `"blog/acme"`, "app": `"blog"`, "hosts": `["acme.blog.localhost"]`, "node": fmt.Sprintf("%q", hostname),
			"phase": `"asleep"`, "installed": `"v1"`, "serving": "null", "good": "null", "replicas": "0", "in_flight": "0", "idle_ms": "null",
			"sleeps_at": "null", "next_wake_at": "null", "url": `"http://acme.blog.localhost:8080"`,
			"data_dir": fmt.Sprintf("%q", a.DataDir()), "awake_because": "[]",
		}
		assertFields(check.Decode[object](t, n.Run("status", a.Name, "--json")), asleep)
		assertFields(check.Decode[[]object](t, n.Run("ls", "--json"))[1], asleep)

		a.Visit("/page?token=secret")
		awake := check.Decode[object](t, n.Run("status", a.Name, "--json"))
		assertFields(awake, map[string]string{"phase": `"awake"`, "serving": `"v1"`, "good": `"v1"`})
		holds := check.Decode[[]map[string]string](t, string(awake["awake_because"]))
		check.Equal(t, "code", holds[len(holds)-1]["code"], "idle_window")
		check.Contains(t, holds[len(holds)-1]["detail"], "15m")

		event := check.Decode[object](t, n.Run("events", a.Name, "--json", "--tail", "1"))
		assertFields(event, map[string]string{"instance": `"blog/acme"`, "kind": `"wake"`, "cause": `"request"`, "by": "null"})
		check.Equal(t, "at", check.Decode[time.Time](t, string(event["at"])), a.LastEvent().At)
		check.Contains(t, a.Order("why"), "blog/acme is awake", "for GET /page.", "It will sleep")
	})
}

func TestNoNapIsPromisedIfASleepComesFirst(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `sleep.nap = "1m"`, fakenode.Sweep(fakenode.Rarely, `path = "/tick"`, `stay = "10s"`))
		a.Order("sleep")
		n.Run("schedule", "run", a.Name, "sweep")
		status := a.Status()
		check.Equal(t, "it will sleep, and will nap", [2]bool{status.SleepsAt != nil, status.NapsAt != nil}, [2]bool{true, false})
		a.Visit("/")
		check.Equal(t, "it will nap after a visit", a.Status().NapsAt != nil, true)
	})
}

func TestScheduleListFields(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Sweep(fakenode.Rarely, `timezone = "Europe/Dublin"`, `path = "/tick"`))
		n.Run("schedule", "run", a.Name, "sweep")
		timer := check.Decode[[]map[string]any](t, n.Run("schedule", "ls", a.Name, "--json"))[0]
		check.Equal(t, "fields", slices.Sorted(maps.Keys(timer)),
			strings.Fields("attempts command holds_awake kind last_at last_ms last_status name next_at path runs spec timezone"))
		for field, want := range map[string]any{
			"name": "sweep", "kind": "schedule", "spec": "cron 0 0 29 2 *", "timezone": "Europe/Dublin", "path": "/tick",
			"command": nil, "last_status": 200.0, "attempts": 0.0, "holds_awake": false,
		} {
			check.Equal(t, field, timer[field], want)
		}
		check.Contains(t, n.Run("schedule", "ls", a.Name), "sweep", "POST /tick answered 200")
	})
}

func TestScheduleThatHoldsAwakeIsWarnedOf(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.App("blog")
		for _, every := range []string{"5m", "1h"} {
			a.Configure(fakenode.Sweep(`every = "`+every+`"`, `path = "/tick"`))
			for _, command := range [][]string{{"check", a.Dir}, {"deploy", a.Dir}, {"schedule", "ls", a.Name}} {
				warned := strings.Contains(n.Exits(0, command...), "keeps the app awake")
				check.Equal(t, command[0]+" warns of every "+every, warned, every == "5m")
			}
			check.Equal(t, "holds_awake of every "+every, a.Timers()[0].KeepsAwake, every == "5m")
		}
	})
}
