package journal

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func openNew(t *testing.T, maxEvents int) *Journal {
	path := filepath.Join(t.TempDir(), "journal.db")
	check.OK(t, Create(t.Context(), path))
	j, err := Open(t.Context(), path, Limits{Age: time.Hour, Count: maxEvents}, slog.New(slog.DiscardHandler))
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, j.Close()) })
	return j
}

func event(instance name.Instance, detail string) Entry {
	return Entry{Events: []Event{{At: time.Now(), Instance: instance, Detail: detail}}}
}

func details(t *testing.T, j *Journal, q Query) (all []string) {
	check.OK(t, j.Events(t.Context(), q, func(page []Event) error {
		for _, e := range page {
			all = append(all, e.Detail)
		}
		return nil
	}))
	return all
}

func good(r name.Release) lifecycle.Facts {
	return lifecycle.Facts{InstanceState: rollout.InstanceState{Good: rollout.Version{Release: r}}}
}

func TestNewestRolloutStateWinsAndANewerFormatIsRefused(t *testing.T) {
	j := openNew(t, 10)
	for seq := range uint64(50) {
		check.OK(t, j.Append(Entry{AppRollout: &AppRollout{App: "blog", AppRollout: rollout.AppState{Seq: seq}}}))
	}
	check.OK(t, j.Flush(t.Context()))
	if appRollouts, err := j.AppRollouts(t.Context()); err != nil || appRollouts["blog"].Seq != 49 {
		t.Fatalf("got %+v, %v", appRollouts, err)
	}
	_, err := j.db.ExecContext(t.Context(), `UPDATE books SET book = '{"format":2}'`)
	check.OK(t, err)
	if _, err := j.AppRollouts(t.Context()); err == nil || !strings.Contains(err.Error(), "rollout state of blog: its format is 2") {
		t.Errorf("got %v", err)
	}
}

func TestNewestFactsWinAndForgottenOnesGo(t *testing.T) {
	j := openNew(t, 10)
	for release := range name.Release(50) {
		check.OK(t, j.Append(Entry{Instance: 1, Facts: good(release + 1)}))
		check.OK(t, j.Append(Entry{Instance: 2, Facts: lifecycle.Facts{Awake: true}}))
	}
	check.OK(t, j.Forget(t.Context(), []name.ID{2}))
	got, err := j.Facts(t.Context())
	if want := (map[name.ID]lifecycle.Facts{1: good(50)}); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestFactsThatAreNotUnderstoodAreRefused(t *testing.T) {
	for _, facts := range []string{`{"ending":"hibernate"}`, `{"hibernate":true}`, `{"swap":{"mode":"hibernate"}}`} {
		j := openNew(t, 10)
		_, err := j.db.ExecContext(t.Context(), "INSERT INTO facts VALUES ('0000000000000001', ?)", facts)
		check.OK(t, err)
		if _, err := j.Facts(t.Context()); err == nil || !strings.Contains(err.Error(), "hibernate") {
			t.Errorf("%s: got %v", facts, err)
		}
	}
}

func TestFailedWriteIsReportedAndLandsLaterInOrder(t *testing.T) {
	j := openNew(t, 10)
	_, err := j.db.ExecContext(t.Context(), "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT raise(FAIL, 'disk full'); END")
	check.OK(t, err)
	check.OK(t, j.Append(event("blog", "first")))
	if err := j.Flush(t.Context()); err == nil || !strings.Contains(err.Error(), "disk full") {
		t.Fatalf("got %v", err)
	}
	_, err = j.db.ExecContext(t.Context(), "DROP TRIGGER full")
	check.OK(t, err)
	check.OK(t, j.Append(event("blog", "second")))
	if got := details(t, j, Query{Last: -1}); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("got %v", got)
	}
}

func TestEventsAreBoundedInNumberAndAge(t *testing.T) {
	j := openNew(t, eventPage+1)
	check.OK(t, j.Append(Entry{Events: []Event{{At: time.Now().Add(-2 * time.Hour)}}}))
	check.OK(t, j.Append(event("blog", "recent")))
	check.OK(t, j.Flush(t.Context()))
	var rows int
	check.OK(t, j.db.QueryRowContext(t.Context(), "SELECT count(*) FROM events").Scan(&rows))
	if rows != 1 {
		t.Errorf("%d events are stored, want the recent one", rows)
	}
	for n := range eventPage + 2 {
		check.OK(t, j.Append(event([]name.Instance{"blog", "shop"}[n%2], strconv.Itoa(n))))
	}
	if got := details(t, j, Query{Last: -1}); len(got) != eventPage+1 || got[0] != "1" {
		t.Errorf("got %d events from %s", len(got), got[0])
	}
	if got := details(t, j, Query{Instance: "shop", Last: 2}); !slices.Equal(got, []string{"499", "501"}) {
		t.Errorf("got %v", got)
	}
}

func TestFollowerGetsAllThatWasWrittenBeforeItsContextEnded(t *testing.T) {
	j := openNew(t, 10)
	check.OK(t, j.Append(event("blog", "past")))
	ctx, cancel := context.WithCancel(t.Context())
	var got []string
	check.OK(t, j.Events(ctx, Query{Follow: true}, func(page []Event) error {
		for _, e := range page {
			got = append(got, e.Detail)
		}
		if ctx.Err() == nil {
			check.OK(t, j.Append(event("blog", "new")))
			check.OK(t, j.Flush(ctx))
			cancel()
		}
		return nil
	}))
	if !slices.Equal(got, []string{"new"}) {
		t.Errorf("got %v", got)
	}
}

func TestJournalFromBeforeTimersOpensWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal.db")
	check.OK(t, schema[:1].Create(t.Context(), path))
	db, err := schema[:1].Open(t.Context(), path)
	check.OK(t, err)
	_, err = db.ExecContext(t.Context(), `INSERT INTO facts VALUES ('0000000000000001', '{"good":{"release":"v3"}}')`)
	check.OK(t, errors.Join(err, db.Close()))

	j, err := Open(t.Context(), path, Limits{Age: time.Hour, Count: 1}, slog.New(slog.DiscardHandler))
	check.OK(t, err)
	defer func() { check.OK(t, j.Close()) }()
	for n := range keptRuns + 5 {
		check.OK(t, j.Append(Entry{Run: &Run{Instance: 1, Kind: Schedule, Name: "sweep", Attempt: n}}))
	}
	runs, err := j.Runs(t.Context(), 1)
	facts, factsErr := j.Facts(t.Context())
	check.OK(t, errors.Join(err, factsErr))
	if facts[1].Good.Release != 3 || len(runs) != keptRuns || runs[0].Attempt != keptRuns+4 {
		t.Errorf("got %v and %v", facts, runs)
	}
}
