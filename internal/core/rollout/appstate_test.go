package rollout

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
)

func TestStoredAppStateComesBackWholeOrNotAtAll(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2, Earlier: []name.Release{1}})
	s.fail(s.run(Hold))
	text, err := s.AppRollout.Encode()
	if got, decodeErr := DecodeAppState(text); err != nil || decodeErr != nil || !reflect.DeepEqual(got, *s.AppRollout) {
		t.Errorf("%s came back as %+v, with %v and %v", text, got, err, decodeErr)
	}
	for text, want := range map[string]string{
		`{"format":2,"vetoes":[]}`: "run a newer torpor",
		`{"seq":1}`:                "its format is 0",
		`{"format":1,"vetoes":[]}`: "vetoes",
		`{"format":1,"records":`:   "EOF",
	} {
		if _, err := DecodeAppState([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAppStateIsBoundedAndKeepsEveryRecordOfARelease(t *testing.T) {
	s := goodOn(t, 1)
	s.point(Pointer{Release: 2})
	s.fail(s.run(Overlap))
	before := *s.AppRollout
	for range 1000 {
		s.Offer.Version.AppSecrets++
		s.Settle(s.run(Overlap))
		s.Offer.Version.InstanceSecrets++
		s.fail(s.run(Overlap))
	}
	s.expect(1)
	if len(s.AppRollout.Halts) != maxSecretsHalts+1 || len(s.AppRollout.Proven) != maxProven || len(before.Halts) != 1 {
		t.Errorf("%d records and %d rounds, and %d records in a copy", len(s.AppRollout.Halts), len(s.AppRollout.Proven), len(before.Halts))
	}
	s.AppRollout.Follow(nil, func(name.Release) bool { return false })
	if s.AppRollout.size() != 0 || s.AppRollout.Serial != 2 {
		t.Errorf("a removed app leaves %+v", *s.AppRollout)
	}
}

func TestOneInstanceGoesFirstAndThenAFewAtATime(t *testing.T) {
	const concurrency = 2
	var c Queue
	var app AppState
	round := Round{Release: 2}
	expect := func(id name.ID, swap, want bool) {
		t.Helper()
		if got := c.Admits(id, round, app, swap, concurrency); got != want {
			t.Fatalf("instance %d is admitted: %v, with %+v", id, got, c)
		}
	}
	expect(1, true, true)
	c.Update(1, Claim{Trying: round}) // It is ready, but has not settled.
	expect(1, true, true)
	expect(2, true, false)
	expect(2, false, false)
	c.Update(3, Claim{Awaiting: round})
	c.Update(2, Claim{Awaiting: round})

	app.prove(round)
	if freed := c.Update(1, Claim{}); !freed || !slices.Equal(c.Heads(), []name.ID{3}) {
		t.Fatalf("freed: %v, with the heads %v", freed, c.Heads())
	}
	c.Update(3, Claim{Trying: round, Swapping: true})
	c.Update(2, Claim{Trying: round, Swapping: true})
	expect(4, true, false)
	expect(4, false, true)
	c.Update(3, Claim{Trying: round})
	expect(4, true, true)

	c.Update(2, Claim{})
	c.Update(3, Claim{})
	if len(c.claims)+len(c.trying)+len(c.swapping)+len(c.queues) > 0 {
		t.Errorf("left %+v", c)
	}
}
