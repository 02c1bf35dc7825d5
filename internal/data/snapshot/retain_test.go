package snapshot

import (
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// timeline is a head on fake time. Each entry's id is its place in the sequence.
type timeline struct {
	Repo
	now time.Time
}

func newTimeline() *timeline { return &timeline{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)} }

func (l *timeline) next(after time.Duration) Entry {
	l.now = l.now.Add(after)
	l.head.Seq++
	return Entry{ID: name.ID(l.head.Seq), Seq: l.head.Seq, At: l.now}
}

func (l *timeline) copy(after time.Duration, kind Kind) Entry {
	e := l.next(after)
	l.head.admit(Copy{Entry: e, Kind: kind})
	return e
}

func (l *timeline) stream(after time.Duration) Entry {
	e := l.next(after)
	l.head.Streams = append(l.head.Streams, Stream{Entry: e})
	return e
}

func (l *timeline) has(e Entry) bool {
	return slices.ContainsFunc(l.head.Copies, func(c Copy) bool { return c.ID == e.ID })
}

func TestCopiesThinOutToHoursAndDaysButManualOnesStay(t *testing.T) {
	l := newTimeline()
	manual := l.copy(0, Manual)
	for range 30 * 24 * 6 {
		l.copy(10*time.Minute, Asleep)
	}
	if count := len(l.head.Copies); !l.has(manual) || count > 1+keptRecent+25+7 {
		t.Errorf("%d copies are kept; the manual one: %v", count, l.has(manual))
	}
	for ago := time.Duration(0); ago < 6*24*time.Hour; ago += 10 * time.Minute {
		gap := time.Hour
		if ago > 22*time.Hour {
			gap = 24 * time.Hour
		}
		if at := l.now.Add(-ago); at.Sub(l.PointAt(at).Copy.At) > gap {
			t.Fatalf("for %v ago there is only the copy of %v", ago, l.PointAt(at).Copy.At)
		}
	}
}

func TestExportOutlastsANewerOneOnlyWhileItMayBeInUse(t *testing.T) {
	l := newTimeline()
	old := l.copy(0, Export)
	recent := l.copy(2*exportInUse, Export)
	l.copy(time.Minute, Export)

	check.Equal(t, "the old one is kept", l.has(old), false)
	check.Equal(t, "the recent one is kept", l.has(recent), true)

	for range keptOfEach - 1 {
		l.copy(time.Minute, Export)
	}
	check.Equal(t, "it is kept behind many newer ones", l.has(recent), false)
}

func TestLastExportStaysUnlessItWasImported(t *testing.T) {
	for _, imported := range []bool{false, true} {
		l := newTimeline()
		export := l.next(0)
		if imported {
			export.Seq = 0
		}
		l.head.admit(Copy{Entry: export, Kind: Export})
		l.copy(2*exportInUse, Asleep)

		check.Equal(t, "it is kept", l.has(export), !imported)
	}
}

func TestEveryTimeSinceTheFirstCopyHasOneFromBeforeIt(t *testing.T) {
	l := newTimeline()
	first := l.copy(time.Minute, Interval)
	for range 3 * keptRecent {
		l.copy(time.Second, Interval)
	}
	if c := l.PointAt(first.At.Add(time.Second)).Copy; c == nil || c.ID != first.ID {
		t.Errorf("got %+v", c)
	}
}

func TestCopyIsKeptAsLongAsAStreamRestsOnIt(t *testing.T) {
	l := newTimeline()
	l.copy(0, Asleep)
	base := l.copy(time.Second, Asleep)
	l.head.Streams = []Stream{{Entry: l.next(time.Second), Base: l.head.lastAsleep()}}
	for range 2 * keptRecent {
		l.copy(time.Second, Asleep)
	}
	l.copy(keptStreams/2, Asleep)
	if !l.has(base) {
		t.Fatalf("too soon: %+v", l.head)
	}
	l.copy(keptStreams, Asleep)
	l.copy(time.Second, Asleep)
	if l.has(base) {
		t.Errorf("got %+v", l.head)
	}
}

func TestLatestCopyIsKeptHoweverOldItIs(t *testing.T) {
	l := newTimeline()
	last := l.copy(0, Asleep)
	l.stream(400 * 24 * time.Hour)
	l.copy(time.Second, Ahead)
	if l.PointAt(time.Time{}).Copy.ID != last.ID {
		t.Errorf("got %+v", l.head)
	}
}

func TestSnapshotFromBeforeAFailedReleaseOutlastsItsRetries(t *testing.T) {
	l := newTimeline()
	older, clean := l.copy(0, Swap), l.copy(time.Minute, Swap)
	for range 10 {
		e := l.next(time.Minute)
		e.DataVersion = rollout.DataVersion{Marker: 2}
		l.head.admit(Copy{Entry: e, Kind: Swap})
	}
	if l.has(older) || !l.has(clean) || len(l.head.Copies) != keptOfEach+1 {
		t.Errorf("got %+v", l.head.Copies)
	}
}

func TestPointIsTheLastCopyAndTheStreamsSinceTheLastWholeOne(t *testing.T) {
	l := newTimeline()
	first := l.stream(time.Hour)
	slept := l.copy(time.Hour, Asleep)
	second := l.stream(time.Hour)
	running := l.copy(time.Hour, Interval)
	third := l.stream(time.Hour)
	l.copy(time.Hour, Ahead)
	for at, want := range map[time.Time][]name.ID{
		first.At.Add(-1): nil,
		first.At:         {first.ID},
		slept.At:         {slept.ID},
		second.At:        {slept.ID, second.ID},
		running.At:       {running.ID, second.ID},
		{}:               {running.ID, third.ID, second.ID},
	} {
		var got []name.ID
		point := l.PointAt(at)
		if point.Copy != nil {
			got = append(got, point.Copy.ID)
		}
		for _, s := range point.Streams {
			got = append(got, s.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("at %v: got %v, want %v", at, got, want)
		}
	}
}

func TestOldStreamGoesWithTheCopiesThatRestOnIt(t *testing.T) {
	l := newTimeline()
	l.stream(0)
	running := l.copy(time.Hour, Interval)
	slept := l.copy(time.Hour, Asleep)
	l.copy(keptStreams, Asleep)
	if len(l.head.Streams) != 1 || !l.has(running) {
		t.Fatalf("too soon: %+v", l.head)
	}
	l.copy(time.Second, Asleep)
	if len(l.head.Streams) != 0 || l.has(running) || !l.has(slept) {
		t.Errorf("got %+v", l.head)
	}
}

func TestStreamsOfAnInstanceThatNeverSleepsStayBounded(t *testing.T) {
	l := newTimeline()
	files := l.copy(0, Interval)
	var last Entry
	for range 3 * maxStreams {
		last = l.stream(time.Second)
		l.head.endStreams(last.Seq, l.now)
	}
	if point := l.PointAt(time.Time{}); len(point.Streams) != maxStreams || point.Streams[0].ID != last.ID || !l.has(files) {
		t.Errorf("got %d streams, and the copies %+v", len(point.Streams), l.head.Copies)
	}
}
