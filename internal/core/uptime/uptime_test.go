package uptime_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/uptime"
)

var midnight = time.Date(2027, 1, 5, 0, 0, 0, 0, time.UTC)

func TestStripAgreesWithAMinuteByMinuteRecord(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		d := uptime.Day{}
		minutes := make([]uptime.Level, 24*60)
		now := func() time.Time { return midnight.Add(time.Duration(len(minutes)) * time.Minute) }
		for range 1 + random.IntN(30) {
			level := uptime.Level(random.IntN(3))
			d.Set(level, now())
			d = uptime.Decode(d.Encode())
			minutes = append(minutes, slices.Repeat([]uptime.Level{level}, random.IntN([]int{3, 31, 200, 3000}[random.IntN(4)]))...)
		}
		got := d.Strip(now())
		want := map[uptime.Level][]int64{uptime.Asleep: make([]int64, uptime.Slots), uptime.Napping: make([]int64, uptime.Slots), uptime.Awake: make([]int64, uptime.Slots)}
		for n, level := range minutes[int(got.From.Sub(midnight).Minutes()):] {
			want[level][n/30] += 60_000
		}
		if !slices.Equal(got.AwakeMS, want[uptime.Awake]) || !slices.Equal(got.NappingMS, want[uptime.Napping]) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestClockThatGoesBackCountsNothingTwice(t *testing.T) {
	var d uptime.Day
	d.Set(uptime.Awake, midnight)
	d.Set(uptime.Asleep, midnight.Add(time.Hour))
	d.Set(uptime.Awake, midnight.Add(time.Minute))
	d.Set(uptime.Asleep, midnight.Add(61*time.Minute))
	strip := d.Strip(midnight.Add(2 * time.Hour))
	if awake, _ := strip.Totals(); awake != 61*time.Minute {
		t.Errorf("it was awake for %s", awake)
	}
}

func TestStripsOfTwoNodesAddUpAcrossASlotsEnd(t *testing.T) {
	var first, second uptime.Day
	first.Set(uptime.Awake, midnight)
	first.Set(uptime.Asleep, midnight.Add(10*time.Minute))
	second.Set(uptime.Awake, midnight.Add(10*time.Minute))
	strip := first.Strip(midnight.Add(uptime.Slot - time.Millisecond))
	strip.Add(second.Strip(midnight.Add(uptime.Slot + time.Second)))
	if strip.AwakeMS[uptime.Slots-1] != strip.SlotMS {
		t.Errorf("got %v", strip.AwakeMS)
	}
}
