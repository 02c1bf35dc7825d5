package types

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// secret stands for text that quotes an app, a visitor or the system.
const secret = "sesame"

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	check.OK(t, err)
	return string(text)
}

func TestViewerSeesAStatusWithoutWhatItQuotes(t *testing.T) {
	failure := &Failure{Instance: "blog/acme", Release: 2, Detail: secret, Output: []string{secret}}
	status := Status{
		Instance: "blog", Phase: lifecycle.PhaseAwake, DataDir: new(secret), Incomplete: new(secret),
		Failure: failure, Halt: &Halt{Failure: failure, Remedy: "deploy again"}, Failover: &Failover{Reason: new(secret)},
		Replication:     &Replication{Bucket: secret, LagMS: new(int64(7)), Databases: []string{secret}, Error: new(secret)},
		Uncopied:        []Uncopied{{Kind: UncopiedInstance, Name: "blog"}, {Kind: UncopiedMount, Name: secret}, {Kind: UncopiedDependency, Name: secret}},
		AwakeBecause:    []Hold{{Code: lifecycle.AwakeInFlight, Detail: "2 requests"}, {Code: "unlisted", Detail: secret}},
		PublicListeners: []netip.AddrPort{netip.MustParseAddrPort("0.0.0.0:8080")},
	}
	before := encode(t, status)
	shown := encode(t, status.Redacted())
	check.Lacks(t, shown, secret)
	check.Lacks(t, shown, "8080")
	check.Contains(t, shown, `"phase":"awake"`, `"instance":"blog/acme"`, "deploy again", `"lag_ms":7`, `"name":"blog"`, "2 requests", "unlisted "+withheld)
	check.Equal(t, "the original", encode(t, status), before)
}

func TestViewerSeesNoTroubleWhereThereIsNone(t *testing.T) {
	shown := Status{Failover: &Failover{Armed: true}, Replication: &Replication{Current: true}}.Redacted()
	check.Contains(t, encode(t, shown), `"failure":null`, `"halt":null`, `"incomplete":null`, `"error":null`, `"failover":{"armed":true,"reason":null,"paused":null}`)
}

func TestViewerSeesAnEventsDetailOnlyIfTorporWroteIt(t *testing.T) {
	for _, c := range []struct {
		kind         lifecycle.Kind
		cause        lifecycle.Cause
		detail, want string
	}{
		{lifecycle.Woke, lifecycle.ByRequest, "GET /" + secret, "a request"},
		{lifecycle.Thawed, lifecycle.ByTimer, secret, "a timer"},
		{lifecycle.Woke, lifecycle.ByNeed, "shop", "shop"},
		{lifecycle.NotWoken, lifecycle.ByNeed, secret, withheld},
		{lifecycle.Crashed, lifecycle.ByFailure, secret, withheld},
		{lifecycle.Crashed, lifecycle.ByFailure, "", ""},
		{lifecycle.Swapped, lifecycle.ByDeploy, "overlap", "overlap"},
		{"unlisted", lifecycle.ByRequest, secret, withheld},
	} {
		got := RedactEvent(journal.Event{Kind: c.kind, Cause: c.cause, Detail: c.detail, Agent: secret})
		check.Equal(t, fmt.Sprintf("%s by %s", c.kind, c.cause), got, journal.Event{Kind: c.kind, Cause: c.cause, Detail: c.want})
	}
}

func TestViewerSeesTimersWithoutCommandsQueriesOrWhatTheAppChose(t *testing.T) {
	list := Timers{Timers: []Timer{
		{Name: "sweep", Kind: journal.Schedule, Path: new("/tick?key=" + secret)},
		{Name: "report", Kind: journal.Schedule, Command: new(secret), Runs: []journal.Run{{Name: "report", Detail: secret, Outcome: journal.Failed}}},
		{Name: secret, Kind: journal.Once, Path: new("/" + secret), Runs: []journal.Run{{Name: secret}}},
	}}
	before := encode(t, list)
	shown := encode(t, list.Redacted())
	check.Lacks(t, shown, secret)
	check.Contains(t, shown, `"name":"sweep"`, `"path":"/tick"`, `"name":"report"`, `"outcome":"failed"`)
	check.Equal(t, "the original", encode(t, list), before)
}

func TestReplicationSaysWhatTheLossOfTheNodeWouldLose(t *testing.T) {
	copied := new(time.Unix(1, 0))
	for want, r := range map[string]Replication{
		"it is parked, and its only copy has not been seen in s3": {Parked: true},
		"the only one is in s3":                                   {Parked: true, Current: true},
		"current, in s3":                                          {Current: true},
		"none yet in s3":                                          {LagMS: new(int64(3000))},
		"in s3, behind by an unknown time":                        {CopiedAt: copied},
		"in s3, 3s behind":                                        {CopiedAt: copied, LagMS: new(int64(3000))},
	} {
		r.Bucket = "s3"
		check.Equal(t, "summary", r.Summary(), want)
	}
}

func TestHaltNamesWhatIsBlamedAndHowItFailed(t *testing.T) {
	halt := Halt{Failure: &Failure{Instance: "blog/acme", Release: 2, Detail: "exit 1"}}
	check.Equal(t, "halt of a release", halt.Summary(), "the rollout of v2 is halted, as on blog/acme v2 did not start: exit 1")
	halt.Secrets = true
	halt.Crashed = true
	check.Equal(t, "halt of secrets", halt.Summary(), "the change of secrets is halted, as on blog/acme v2 crashed: exit 1")
}

func TestUnknownTimeIsNullAndAnyOtherIsInUTC(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.FixedZone("", 3600))
	check.Equal(t, "times", encode(t, []*time.Time{TimeOrNull(time.Time{}), TimeOrNull(noon)}), `[null,"2026-01-01T11:00:00Z"]`)
}

func TestNodeWithNothingMeasuredSavesNothing(t *testing.T) {
	check.Equal(t, "with no measurement", Savings{}.SavedPercent(), 0)
	check.Equal(t, "with a quarter in use", Savings{AlwaysOnBytes: 400, InUseBytes: 100}.SavedPercent(), 75)
}
