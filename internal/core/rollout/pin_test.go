package rollout

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
)

// pin offers the instance a pin to a release, as a user's rollback would.
func (s *subject) pin(r name.Release) Retry {
	s.t.Helper()
	serial := max(s.AppRollout.Serial, s.Retried) + 1
	retry := Retry{Instance: self, Serial: serial, Pin: Pin{Release: r, Over: s.Offer.Pointer.Release, Serial: serial, Rollback: true}}
	s.Offer.Instance = self
	if err := s.offerRetry(retry); err != nil {
		s.t.Fatal(err)
	}
	return retry
}

func TestPinLastsOnlyWhileTheChannelKeepsItsRelease(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.pin(1)
	s.point(Pointer{Release: 2, Since: s.Offer.Pointer.Serial, Retry: true})
	s.expect(1)
	s.point(Pointer{Release: 3})
	s.Settle(s.run(Hold))
	s.point(Pointer{Release: 2, Rollback: true})
	s.expect(2)
}

func TestReplayedPinIsIgnored(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	pin := s.pin(1)
	if err := s.offerRetry(Retry{Instance: self, Serial: pin.Serial + 1}); err != nil {
		t.Fatal(err)
	}
	s.Settle(s.run(Hold))
	s.Offer.Retry = &pin
	s.expect(2)
}

func TestPinOfAnEarlierInstanceOfTheSameNameIsIgnored(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.pin(1)
	s.Offer.Instance = self + 1
	s.expect(2)
}

func TestPinKeepsSecretsThatWereStagedForALaterReleaseAway(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.Offer.Version.AppSecrets, s.Offer.EnvFor = 9, 2
	s.pin(1)
	if got := s.Choose(); got != s.Good {
		t.Errorf("chose %+v, want %+v", got, s.Good)
	}
}

func TestInstanceThatIsLeftBehindKeepsItsMarker(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.fail(s.run(Hold))
	s.point(Pointer{Release: 1, Rollback: true})
	s.pin(2)
	s.Offer.Retry.Pin.Rollback = false
	s.AcceptRollback()
	s.expect(0)
}

func TestRetryOfAToleratedFailurePassesALaterHaltToo(t *testing.T) {
	s := goodOn(t, 1)
	other := s.sibling()
	s.Offer.Instance, s.tolerance = self, 1
	other.Offer.Instance, other.tolerance = self+1, 1
	s.point(Pointer{Release: 2}, other)
	if got := s.fail(s.run(Overlap)); got != Tolerated {
		t.Fatalf("first failure: got %d, want it tolerated", got)
	}
	s.expect(1)
	other.expect(2)
	if got := other.fail(other.run(Overlap)); got != Halted {
		t.Fatalf("second failure: got %d, want a halt", got)
	}
	s.retry()
	s.expect(2)
	other.expect(1)
}

func TestLateCountHaltsARolloutUnlessItHasBeenRetried(t *testing.T) {
	for retried, want := range map[bool]name.Release{false: 1, true: 2} {
		s := goodOn(t, 1)
		other := s.sibling()
		s.Offer.Instance, s.tolerance = self, 1
		other.Offer.Instance = self + 1
		s.point(Pointer{Release: 2}, other)
		s.fail(s.run(Overlap))
		tolerated := *s.AppRollout.ToleratedOn(2, self)
		if retried {
			s.point(Pointer{Release: 2, Retry: true}, other)
			s.fail(s.run(Overlap))
		}
		s.AppRollout.StopTolerating(tolerated)
		other.expect(want)
	}
}
