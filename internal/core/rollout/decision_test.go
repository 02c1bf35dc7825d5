package rollout

import (
	"errors"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

const self name.ID = 7

var noon = time.Date(2000, 1, 1, 12, 0, 0, 0, time.UTC)

// subject is an instance, driven as the lifecycle core would.
type subject struct {
	Decision
	t         *testing.T
	tolerance int
}

// goodOn returns an instance that has settled on a release.
func goodOn(t *testing.T, r name.Release) *subject {
	s := &subject{t: t, Decision: Decision{AppRollout: new(AppState), InstanceState: new(InstanceState)}}
	s.point(Pointer{Release: r})
	s.Settle(s.run(Overlap))
	return s
}

// sibling returns another instance of the app, with the same history so far.
func (s *subject) sibling() *subject {
	return &subject{t: s.t, Decision: Decision{AppRollout: s.AppRollout, InstanceState: new(*s.InstanceState), Offer: s.Offer}}
}

func (s *subject) point(p Pointer, siblings ...*subject) {
	p.Serial = max(s.AppRollout.Serial, s.Retried) + 1
	s.AppRollout.Follow(map[name.Channel]Pointer{name.Stable: p}, func(name.Release) bool { return true })
	for _, i := range append(siblings, s) {
		i.Offer.Pointer, i.Offer.Version.Release = p, p.Release
	}
}

// run begins and executes an attempt at what is chosen.
func (s *subject) run(mode Mode) FirstRunRecord {
	s.Begin(s.Choose(), 1, Swap{Mode: mode})
	s.Execute()
	return *s.FirstRun
}

func (s *subject) fail(run FirstRunRecord) Verdict {
	return s.Fail(run, "app", Failure{Version: run.Version}, s.tolerance)
}

func (s *subject) validRetry() Retry {
	record := s.HaltToRetry()
	return Retry{Instance: self, Release: record.Blamed.Release, HaltID: record.ID, Serial: max(s.AppRollout.Serial, s.Retried) + 1, At: noon}
}

func (s *subject) offerRetry(r Retry) error {
	s.Offer.Retry = &r
	return s.AcceptRetry(self, noon)
}

func (s *subject) retry() {
	s.t.Helper()
	if err := s.offerRetry(s.validRetry()); err != nil {
		s.t.Fatal(err)
	}
}

// expect checks which release is chosen; zero is down.
func (s *subject) expect(want name.Release) {
	s.t.Helper()
	if got := s.Choose().Release; got != want {
		s.t.Fatalf("chose %s, want %s, with %+v and %+v", got, want, *s.InstanceState, *s.AppRollout)
	}
}

func TestFailureKeepsAReleaseFromThoseThatHaveAGoodOne(t *testing.T) {
	s := goodOn(t, 1)
	sibling, newcomer := s.sibling(), s.sibling()
	*newcomer.InstanceState = InstanceState{}
	s.point(Pointer{Release: 2}, sibling, newcomer)
	if got := s.fail(s.run(Overlap)); got != Halted || s.FirstRun != nil {
		t.Fatalf("the verdict is %v, with the intent %+v", got, s.FirstRun)
	}
	s.expect(1)
	sibling.expect(1)
	newcomer.expect(2)
	if got := newcomer.fail(newcomer.run(Hold)); got != Repeated {
		t.Errorf("a second failure is %v", got)
	}
	s.point(Pointer{Release: 2})
	s.expect(1)
	s.point(Pointer{Release: 2, Retry: true}, sibling)
	sibling.expect(2)
}

func TestNoFallbackPassesAMarker(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.fail(s.run(Hold))
	s.expect(0)
	s.point(Pointer{Release: 1})
	s.expect(0)
	s.point(Pointer{Release: 3})
	s.expect(3)
}

func TestFirstRunThatNeverExecutedLeavesNoMarker(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.Begin(s.Choose(), 1, Swap{Mode: Hold})
	s.fail(*s.FirstRun)
	s.expect(1)
}

func TestMarkerLiftsNoRecord(t *testing.T) {
	s := goodOn(t, 1)
	sibling := s.sibling()
	s.point(Pointer{Release: 2}, sibling)
	s.Cancel(s.run(Hold))
	s.expect(2)
	sibling.fail(sibling.run(Hold))
	s.expect(0)
}

func TestOnlyALaterRollbackToTheGoodReleaseOrAForcedOneLiftsAMarker(t *testing.T) {
	for _, tc := range []struct {
		pointer Pointer
		want    name.Release
	}{
		{Pointer{Release: 2, Rollback: true}, 2},
		{Pointer{Release: 1, Rollback: true}, 0},
		{Pointer{Release: 1, Rollback: true, Force: true}, 1},
		{Pointer{Release: 2, Force: true}, 0},
		{Pointer{Release: 3, Rollback: true, Force: true}, 0},
	} {
		s := goodOn(t, 2)
		s.point(Pointer{Release: 3})
		s.fail(s.run(Hold))
		s.point(tc.pointer)
		s.expect(tc.want)
		s.AcceptRollback()
		if (s.Marker == nil) != (tc.want != 0) {
			t.Errorf("after %+v the marker is %+v", tc.pointer, s.Marker)
		}
	}
}

func TestEachExecutionGetsItsOwnMarker(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.Cancel(s.run(Hold))
	first := *s.Marker
	s.point(Pointer{Release: 1, Rollback: true})
	rollback := s.Offer
	s.point(Pointer{Release: 2})
	s.Cancel(s.run(Hold))
	if s.Marker.Seq <= first.Seq {
		t.Errorf("the second marker is %+v, after %+v", s.Marker, first)
	}
	s.Offer = rollback // As on a channel that has not moved since.
	s.expect(0)
}

func TestOlderOutcomeClearsNoNewerMarker(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	older := s.run(Overlap)
	s.point(Pointer{Release: 3})
	newer := s.run(Hold)
	s.Settle(older)
	if s.Marker == nil || s.FirstRun == nil || s.Good.Release != 1 {
		t.Fatalf("an older success left %+v", *s.InstanceState)
	}
	s.Settle(newer)
	if s.Marker != nil || s.FirstRun != nil || s.Good.Release != 3 || s.Previous != 1 {
		t.Errorf("the newer success left %+v", *s.InstanceState)
	}
}

func TestFailureFromBeforeARetryCountsForNothingButItsMarker(t *testing.T) {
	for what, again := range map[string]func(s, sibling *subject){
		"promotion": func(s, _ *subject) { s.point(Pointer{Release: 2}) },
		"retry":     func(s, sibling *subject) { sibling.fail(sibling.run(Hold)); s.retry() },
	} {
		s := goodOn(t, 1)
		sibling := s.sibling()
		s.point(Pointer{Release: 2}, sibling)
		run := s.run(Hold)
		again(s, sibling)
		seq := s.AppRollout.Seq
		if got := s.fail(run); got != Overtaken || s.AppRollout.Seq != seq || !s.Bars(1) {
			t.Errorf("%s: the verdict is %v, with %+v and %+v", what, got, *s.InstanceState, *s.AppRollout)
		}
		s.expect(2)
		if got := s.fail(s.run(Hold)); got != Halted {
			t.Errorf("%s: a failure after it is %v", what, got)
		}
		s.expect(0)
	}
}

func TestRetryIsForOneInstanceAndOneRunAndLeavesTheMarker(t *testing.T) {
	s := goodOn(t, 1)
	sibling := s.sibling()
	s.point(Pointer{Release: 2}, sibling)
	s.fail(s.run(Hold))
	s.retry()
	s.expect(2)
	sibling.expect(1)
	s.Begin(s.Choose(), 1, Swap{Mode: Hold})
	s.fail(*s.FirstRun)
	if err := s.AcceptRetry(self, noon); err != nil {
		t.Error(err)
	}
	s.expect(0)
}

func TestRetryThatIsNotValidIsIgnored(t *testing.T) {
	for _, tc := range []struct {
		spoil func(*Retry)
		want  error
	}{
		{func(r *Retry) { r.At = noon.Add(-retryLife - maxSkew) }, nil},
		{func(r *Retry) { r.At = noon.Add(maxSkew) }, nil},
		{func(r *Retry) { r.At = noon.Add(-retryLife - maxSkew - 1) }, ErrExpired},
		{func(r *Retry) { r.At = noon.Add(maxSkew + 1) }, ErrExpired},
		{func(r *Retry) { r.HaltID-- }, ErrMismatched},
		{func(r *Retry) { r.Release++ }, ErrMismatched},
		{func(r *Retry) { r.Instance++ }, ErrMismatched},
		{func(r *Retry) { r.Serial -= 2 }, ErrReplayed},
	} {
		s := goodOn(t, 1)
		s.point(Pointer{Release: 2})
		s.fail(s.run(Overlap))
		s.retry()
		s.fail(s.run(Overlap))
		r := s.validRetry()
		tc.spoil(&r)
		if err := s.offerRetry(r); !errors.Is(err, tc.want) || (s.Choose().Release == 2) != (tc.want == nil) {
			t.Errorf("%+v: got %v and %+v, want %v", r, err, s.Choose(), tc.want)
		}
	}
}

func TestSecretsFallBackByThemselvesAndLiftNoHalt(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.fail(s.run(Overlap))
	s.Offer.Version.AppSecrets, s.Offer.Version.InstanceSecrets = 10, 20
	for _, want := range []Version{{Release: 1, AppSecrets: 10, InstanceSecrets: 20}, {Release: 1, AppSecrets: 10}} {
		if got := s.Choose(); got != want {
			t.Fatalf("chose %+v, want %+v", got, want)
		}
		s.fail(s.run(Hold))
	}
	if got := s.Choose(); got != s.Good || s.Marker != nil {
		t.Fatalf("chose %+v, with the marker %+v", got, s.Marker)
	}
	s.point(Pointer{Release: 3})
	if got := s.Choose(); got != s.Offer.Version {
		t.Errorf("a new release is tried as %+v", got)
	}
}

func TestSetOfMigrationsIncludesOnlyItsSubsets(t *testing.T) {
	none := Migrated{}
	both := none.With(2).With(5)
	for _, subset := range []Migrated{none, none.With(2), none.With(5)} {
		if !both.Includes(subset) || !subset.Includes(subset) || subset.Includes(both) {
			t.Errorf("wrong for %+v", subset)
		}
	}
}

func TestDataAtEitherOfTwoVersionsHasOnlyTheMigrationsOfBoth(t *testing.T) {
	common := Migrated{}.With(2)
	one := DataVersion{Good: Version{Release: 3}, Migrated: common, Marker: 4}
	other := DataVersion{Good: Version{Release: 2}, Migrated: common.With(4), Marker: 4}
	want := DataVersion{Good: other.Good, Migrated: common, Marker: 4}
	if a, b := one.Either(other), other.Either(one); a != want || b != want {
		t.Errorf("got %+v and %+v, want %+v", a, b, want)
	}
}

func TestMigrationIsOwedOnceAndNeverByARollback(t *testing.T) {
	s := goodOn(t, 70)
	s.Migrated = s.Migrated.With(3).With(70).With(68)
	for r, want := range map[name.Release]bool{2: false, 6: false, 7: true, 68: false, 69: true, 70: false, 71: true} {
		if got := s.OwesMigration(r); got != want {
			t.Errorf("%s: got %v", r, got)
		}
	}
	s.point(Pointer{Release: 69, Rollback: true})
	if s.OwesMigration(69) {
		t.Error("a rollback owes one")
	}
}
