package sdk

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func timers(n int) Source[int] {
	s := rows(slices.Repeat([]Row{waiting(time.Hour)}, n)...)
	s.Timers = true
	return s
}

func slow(d time.Duration) Source[int] {
	return source(func(context.Context) ([]Row, error) { time.Sleep(d); return nil, nil })
}

func TestNodeLearnsTheEarliestDeadline(t *testing.T) {
	hour := epoch.Add(time.Hour)
	for name, c := range map[string]struct {
		sources []Source[int]
		want    time.Time
	}{
		"no sources":      {nil, time.Time{}},
		"finished work":   {[]Source[int]{rows(Row{State: Finished, Due: epoch})}, time.Time{}},
		"several":         {[]Source[int]{rows(waiting(3 * time.Hour)), rows(waiting(time.Hour), waiting(2*time.Hour))}, hour},
		"rounded down":    {[]Source[int]{rows(waiting(time.Hour + 999*time.Microsecond))}, hour},
		"most sources":    {slices.Repeat([]Source[int]{rows(waiting(time.Hour))}, 64), hour},
		"most timers":     {[]Source[int]{timers(64), timers(64)}, hour},
		"most rows":       {[]Source[int]{rows(slices.Repeat([]Row{waiting(time.Hour)}, 10_000)...)}, hour},
		"slowest allowed": {[]Source[int]{slow(2 * time.Second), slow(4999 * time.Millisecond)}, time.Time{}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, r *rig) {
				deadline, err := r.prove()
				equal(t, "Prove", err, nil)
				equal(t, "deadline", deadline, c.want)
			}, c.sources...)
		})
	}
}

func TestDoubtOrWorkRefusesSleep(t *testing.T) {
	const present, unknown = "the app has background work", "the app cannot tell"
	for name, c := range map[string]struct {
		sources   []Source[int]
		node, app string
	}{
		"working":       {[]Source[int]{rows(Row{ID: "7", State: Working})}, present, `source jobs: row "7"`},
		"due now":       {[]Source[int]{rows(waiting(0))}, present, "work to do"},
		"no state":      {[]Source[int]{rows(Row{})}, unknown, "state is unknown"},
		"no deadline":   {[]Source[int]{rows(Row{State: Waiting})}, unknown, "no deadline"},
		"an error":      {[]Source[int]{source(func(context.Context) ([]Row, error) { return nil, errors.New("locked") })}, unknown, "locked"},
		"a panic":       {[]Source[int]{source(func(context.Context) ([]Row, error) { panic("bug") })}, unknown, "bug"},
		"many sources":  {slices.Repeat([]Source[int]{rows()}, 65), unknown, "64 sources"},
		"many timers":   {[]Source[int]{timers(64), timers(65)}, unknown, "128 timers"},
		"many rows":     {[]Source[int]{rows(make([]Row, 10_001)...)}, unknown, "10000 rows"},
		"a late start":  {[]Source[int]{slow(2001 * time.Millisecond), rows()}, unknown, "not reached"},
		"a late answer": {[]Source[int]{slow(5001 * time.Millisecond)}, unknown, "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, r *rig) {
				_, err := r.prove()
				failed(t, err, c.node)
				failed(t, r.refusal, c.app)
				equal(t, "Release", r.node.Cancel(t.Context()), nil)
				equal(t, "visit", r.visit(), http.StatusOK)
			}, c.sources...)
		})
	}
}

func TestStuckSourceIsNotReadAgainUntilItReturns(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		for _, want := range []string{"deadline exceeded", "earlier inspection"} {
			_, err := r.prove()
			failed(t, err, "cannot tell")
			failed(t, r.refusal, want)
			equal(t, "Release", r.node.Cancel(t.Context()), nil)
		}
		time.Sleep(time.Hour)
	}, slow(time.Hour))
}

func TestSourcesShareOneSnapshotThatEndsWithTheInspection(t *testing.T) {
	var contexts []context.Context
	var seen []int
	s := Source[int]{Name: "jobs", Read: func(_ context.Context, n int) ([]Row, error) { seen = append(seen, n); return nil, nil }}
	h, err := NewHandshake(HandshakeConfig[int]{Sources: []Source[int]{s, s}, Snapshot: func(ctx context.Context) (int, error) {
		contexts = append(contexts, ctx)
		if len(contexts) > 1 {
			return 0, errors.New("locked")
		}
		return 7, nil
	}})
	equal(t, "NewHandshake", err, nil)
	_, err = h.inspect(t.Context())
	equal(t, "inspect", err, nil)
	equal(t, "snapshot's context", contexts[0].Err(), context.Canceled)
	_, err = h.inspect(t.Context())
	failed(t, err, "take a snapshot: locked")
	equal(t, "snapshots read", seen, []int{7, 7})
}

func TestAnyChangeButOfOrderVoidsTheProof(t *testing.T) {
	for name, change := range map[string]func(*rig, []Row){
		"order":    func(_ *rig, all []Row) { slices.Reverse(all) },
		"ID":       func(_ *rig, all []Row) { all[1].ID = "other" },
		"revision": func(_ *rig, all []Row) { all[1].Revision = "2" },
		"state":    func(_ *rig, all []Row) { all[1].State = Finished },
		"due":      func(_ *rig, all []Row) { all[1].Due = all[1].Due.Add(1) },
		"process":  func(r *rig, _ []Row) { r.app.process = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			all := []Row{waiting(time.Hour), waiting(2 * time.Hour)}
			onFakeTime(t, func(t *testing.T, r *rig) {
				err := r.node.Prove(t.Context(), func(time.Time) error { change(r, all); return nil })
				if name == "order" {
					equal(t, "Prove", err, nil)
				} else {
					failed(t, err, "generation changed")
				}
			}, rows(all...))
		})
	}
}

func TestGenerationBelongsToOneDrain(t *testing.T) {
	var f findings
	first := f.generation("p", &drain{owner: "a", expires: epoch})
	equal(t, "same for another owner", f.generation("p", &drain{owner: "b", expires: epoch}) == first, false)
	equal(t, "same for another expiry", f.generation("p", &drain{owner: "a", expires: epoch.Add(1)}) == first, false)
}

func TestLastMinuteOfADrainProvesNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		err := r.node.Prove(t.Context(), func(time.Time) error { time.Sleep(181 * time.Second); return nil })
		failed(t, err, "cannot tell")
		failed(t, r.refusal, "ends within 1m")
	})
}

func TestWithNoCatalogOnlyAnAppWithNoDeadlineSleeps(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		r.node.Config.Catalog = manifest.NoCatalog
		_, err := r.prove()
		equal(t, "Prove", err, nil)
	})
	onFakeTime(t, func(t *testing.T, r *rig) {
		r.node.Config.Catalog = manifest.NoCatalog
		_, err := r.prove()
		failed(t, err, "the app has background work")
	}, rows(waiting(time.Hour)))
}

func TestWorkInFlightRefusesSleep(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		go r.visit()
		go func() {
			equal(t, "Do", r.app.Do(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }), nil)
		}()
		synctest.Wait()
		_, err := r.prove()
		failed(t, err, "2 active runs")
		equal(t, "Release", r.node.Cancel(t.Context()), nil)
		time.Sleep(2 * time.Second)
		_, err = r.prove()
		equal(t, "Prove", err, nil)
	})
}

func TestDrainHoldsWorkUntilItIsReleasedOrExpires(t *testing.T) {
	for _, want := range []time.Duration{time.Minute, 4 * time.Minute} {
		onFakeTime(t, func(t *testing.T, r *rig) {
			ran := make(chan time.Duration, 1)
			err := r.node.Prove(t.Context(), func(time.Time) error {
				go func() {
					equal(t, "Do", r.app.Do(t.Context(), func(context.Context) error { ran <- time.Since(epoch); return nil }), nil)
				}()
				synctest.Wait()
				return nil
			})
			failed(t, err, "1 pending wake")
			equal(t, "visit", r.visit(), http.StatusServiceUnavailable)
			if want == time.Minute {
				time.Sleep(want)
				equal(t, "Release", r.node.Cancel(t.Context()), nil)
			}
			equal(t, "ran after", <-ran, want)
			equal(t, "Release", r.node.Cancel(t.Context()), nil)
			equal(t, "visit", r.visit(), http.StatusOK)
		})
	}
}

func TestHeldWorkCanBeCancelled(t *testing.T) {
	onFakeTime(t, func(t *testing.T, r *rig) {
		r.app.admission.take(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		failed(t, r.app.Do(ctx, func(context.Context) error { return errors.New("ran") }), "deadline exceeded")
		equal(t, "waiting", r.app.admission.load().waiting, 0)
		equal(t, "Release by a node that never took it", r.node.Cancel(t.Context()), nil)
		equal(t, "visit", r.visit(), http.StatusOK)
	})
}
