// Package uptime records how long an instance was awake and napping in the last
// 24 hours, in constant space. It is pure.
package uptime

import (
	"encoding/binary"
	"time"
)

// A day is divided into Slots slots, each of length Slot.
const (
	Slots  = 48
	Slot   = 30 * time.Minute
	slotMS = int64(Slot / time.Millisecond)
)

// Level says whether an instance is asleep, napping or awake.
type Level uint8

// The levels.
const (
	Asleep Level = iota
	Napping
	Awake
)

// Day is an instance's last 24 hours. The zero value means that it slept throughout.
type Day struct {
	Level Level
	Until int64 // how far the slots have been filled, in Unix milliseconds
	// Napping and Awake are ring buffers of milliseconds, indexed by the slot's number modulo Slots.
	Napping, Awake [Slots]uint32
}

// Set notes that the instance has been at level since the given time. A time
// before that of the previous call counts as the time of that call.
func (d *Day) Set(level Level, since time.Time) {
	to := since.UnixMilli()
	if oldest := (to/slotMS - Slots + 1) * slotMS; d.Until < oldest {
		*d = Day{Level: d.Level, Until: oldest}
	}
	for d.Until < to {
		slot, end := d.Until/slotMS%Slots, min(to, (d.Until/slotMS+1)*slotMS)
		switch d.Level {
		case Napping:
			d.Napping[slot] += uint32(end - d.Until)
		case Awake:
			d.Awake[slot] += uint32(end - d.Until)
		case Asleep:
		}
		d.Until = end
		if end%slotMS == 0 {
			next := end / slotMS % Slots
			d.Napping[next], d.Awake[next] = 0, 0
		}
	}
	d.Level = level
}

// Strip is a day in the form that is shown to users. Its last slot ends now, and so is shorter than the others.
type Strip struct {
	From      time.Time `json:"from"`
	SlotMS    int64     `json:"slot_ms"`
	AwakeMS   []int64   `json:"awake_ms"`
	NappingMS []int64   `json:"napping_ms"`
}

// Strip returns the day up to now.
func (d *Day) Strip(now time.Time) Strip {
	filled := *d
	filled.Set(d.Level, now)
	first := now.UnixMilli()/slotMS - Slots + 1
	s := Strip{From: time.UnixMilli(first * slotMS).UTC(), SlotMS: slotMS, AwakeMS: make([]int64, Slots), NappingMS: make([]int64, Slots)}
	for n := range int64(Slots) {
		s.AwakeMS[n], s.NappingMS[n] = int64(filled.Awake[(first+n)%Slots]), int64(filled.Napping[(first+n)%Slots])
	}
	return s
}

// Add merges in another node's strip for the same instance, taken at about the same time.
func (s *Strip) Add(other Strip) {
	shift := int(other.From.Sub(s.From) / Slot)
	for n := range min(len(other.AwakeMS), len(other.NappingMS)) {
		if at := n + shift; at >= 0 && at < Slots {
			s.AwakeMS[at] += other.AwakeMS[n]
			s.NappingMS[at] += other.NappingMS[n]
		}
	}
}

// ClearBefore empties the slots that had ended by then.
func (s *Strip) ClearBefore(then time.Time) {
	ended := min(max(int(then.Sub(s.From)/Slot), 0), Slots)
	clear(s.AwakeMS[:ended])
	clear(s.NappingMS[:ended])
}

// Totals returns how long the instance was awake, and how long it napped.
func (s *Strip) Totals() (awake, napping time.Duration) {
	for n := range s.AwakeMS {
		awake, napping = awake+time.Duration(s.AwakeMS[n])*time.Millisecond, napping+time.Duration(s.NappingMS[n])*time.Millisecond
	}
	return awake, napping
}

// Encode returns the day's stored form.
func (d *Day) Encode() []byte {
	stored, _ := binary.Append(nil, binary.LittleEndian, d) // A Day has a fixed size, so this cannot fail.
	return stored
}

// Decode is the inverse of [Day.Encode]. Data that cannot be decoded gives the
// zero Day, because no decision depends on it.
func Decode(stored []byte) (d Day) {
	if _, err := binary.Decode(stored, binary.LittleEndian, &d); err != nil {
		return Day{}
	}
	return d
}
