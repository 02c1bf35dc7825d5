// Package rollout decides which release may run on which instance, and in what order
// instances take a new one. It is pure: it has no clock, goroutine or I/O.
//
// The catalog makes each instance an [Offer]. Three safeguards stand between that offer and a launch:
//
//   - A failure [Halt], in the app's [AppState], keeps a release that failed its first
//     run away from every instance that has a good release. This is a halt. While a
//     release's failures are within its tolerance, each keeps it from only the instance that failed.
//   - A [Marker], in the instance's [InstanceState], says that a release may have
//     migrated the instance's data. It keeps older releases away from that data.
//   - A [FirstRunRecord] is made durable before a first run. If the node dies and the run is not
//     found afterwards, the next process assumes a failure and, in a hold, a marker.
//
// Read decision.go first: [Decision] applies these rules to one instance. queue.go orders the instances,
// and pin.go lets one instance stay apart from its channel.
package rollout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// format is the version of the stored [AppState], and of its instances' [InstanceState].
const format = 1

// These limit the halts that blame secrets, and the proven rounds. Forgetting
// an old entry costs only one more cautious first run.
const (
	maxSecretsHalts = 64
	maxProven       = 256
)

// AppState is what one node knows about one app's releases. Copies of an AppState share their slices
// and maps, so a change must replace a slice or a map, and never write to one.
type AppState struct {
	// Seq rises with every change. It orders first runs, markers and halts.
	Seq uint64 `json:"seq"`
	// Pointers has each channel's latest accepted pointer. Serial is the highest
	// serial of any pointer ever accepted.
	Pointers map[name.Channel]Pointer `json:"pointers,omitempty"`
	Serial   uint64                   `json:"serial"`

	Halts   []Halt         `json:"records,omitempty"`
	Proven  []Round        `json:"proven,omitempty"`  // rounds whose first instance has settled
	Settled []name.Release `json:"settled,omitempty"` // releases that have ever settled on any instance
}

// Halt is a failure that stops the rollout of a release, or of new secrets.
type Halt struct {
	// Blamed is what failed: either a release alone, or a good release together
	// with the one set of secrets that was new.
	Blamed Version `json:"blamed"`
	// ID distinguishes this halt from earlier and later halts that blame the same thing.
	ID       uint64        `json:"epoch"`
	Instance name.Instance `json:"instance"`
	Failure  Failure       `json:"failure"` // the latest failure
	// Only, unless zero, says that the failure was tolerated, and is the one instance that the halt applies to.
	Only name.ID `json:"only,omitzero"`
}

// IsTolerated reports whether the halt applies to just one instance, while the rollout goes on.
func (r Halt) IsTolerated() bool { return r.Only != 0 }

// OfSecrets reports whether the halt blames secrets instead of a release.
func (r Halt) OfSecrets() bool { return r.Blamed != Version{Release: r.Blamed.Release} }

// Failure describes a launch that exited unexpectedly, or that the node had to give up on.
type Failure struct {
	At       time.Time `json:"at"`
	Launch   name.ID   `json:"launch"`
	Version  Version   `json:"version"`
	Detail   string    `json:"detail"`
	WasReady bool      `json:"was_ready,omitzero"`
	TimedOut bool      `json:"timed_out,omitzero"`
	FirstRun bool      `json:"first_run,omitzero"`
	Beside   bool      `json:"beside,omitzero"` // an older server was running too
	// InfraError says that the node could not get the release's files or the
	// instance's data. Nothing ran, so the release is not to blame.
	InfraError bool `json:"-"`
}

// suspects returns the parts of v that are not known to be good, narrowest first.
func suspects(v, good Version) (parts []Version) {
	if v.Release != good.Release {
		return []Version{{Release: v.Release}}
	}
	if v.InstanceSecrets != good.InstanceSecrets {
		parts = append(parts, Version{Release: v.Release, InstanceSecrets: v.InstanceSecrets})
	}
	if v.AppSecrets != good.AppSecrets {
		parts = append(parts, Version{Release: v.Release, AppSecrets: v.AppSecrets})
	}
	return parts
}

// HaltOf returns the halt that has stopped a release's rollout, or nil.
func (s AppState) HaltOf(r name.Release) *Halt {
	if at := s.indexOf(Version{Release: r}, 0); at >= 0 {
		return &s.Halts[at]
	}
	return nil
}

// against returns a halt that forbids an instance to change from good to v, or nil. It ignores the halt that
// override names. An instance's own tolerated failure stands in for the rollout's halt, so one retry passes both.
func (s AppState) against(v, good Version, instance name.ID, override RetryOverride) *Halt {
	if len(s.Halts) == 0 {
		return nil
	}
	for _, part := range suspects(v, good) {
		at := s.indexOf(part, instance)
		if at < 0 {
			at = s.indexOf(part, 0)
		}
		if at >= 0 && s.Halts[at].ID != override.HaltID {
			return &s.Halts[at]
		}
	}
	return nil
}

func (s AppState) indexOf(blamed Version, only name.ID) int {
	return slices.IndexFunc(s.Halts, func(r Halt) bool { return r.Blamed == blamed && r.Only == only })
}

func (s AppState) countTolerated(release name.Release) int {
	return len(without(s.Halts, func(r Halt) bool { return !r.IsTolerated() || r.Blamed.Release != release }))
}

// ToleratedOn returns the tolerated failure of a release on one instance, or nil.
func (s AppState) ToleratedOn(release name.Release, instance name.ID) *Halt {
	if at := s.indexOf(Version{Release: release}, instance); at >= 0 && s.Halts[at].IsTolerated() {
		return &s.Halts[at]
	}
	return nil
}

// StopTolerating halts a rollout for a failure that was tolerated, and reports whether it did. It does
// nothing if that failure has been lifted or forgotten since, or if the rollout is halted already.
func (s *AppState) StopTolerating(tolerated Halt) bool {
	release := tolerated.Blamed.Release
	now := s.ToleratedOn(release, tolerated.Only)
	if now == nil || now.ID != tolerated.ID || s.HaltOf(release) != nil {
		return false
	}
	tolerated.Only = 0
	return s.record(tolerated)
}

// forgetTolerated drops the failure of an instance on which the release has since settled, so that it no longer counts.
func (s *AppState) forgetTolerated(release name.Release, instance name.ID) {
	if at := s.indexOf(Version{Release: release}, instance); at >= 0 && s.Halts[at].IsTolerated() {
		s.Seq++
		s.Halts = slices.Delete(slices.Clone(s.Halts), at, at+1)
	}
}

// Follow updates the state to match the app's channels, and forgets the releases that no longer exist.
func (s *AppState) Follow(pointers map[name.Channel]Pointer, exists func(name.Release) bool) {
	next := *s
	next.Halts = without(s.Halts, func(r Halt) bool { return !exists(r.Blamed.Release) })
	next.Proven = without(s.Proven, func(r Round) bool { return !exists(r.Release) })
	next.Settled = without(s.Settled, func(r name.Release) bool { return !exists(r) })
	changed := len(pointers) != len(s.Pointers) || next.size() != s.size()
	for channel, p := range pointers {
		if p.Serial == s.Pointers[channel].Serial {
			continue
		}
		changed, next.Serial = true, max(next.Serial, p.Serial)
		next.Proven = without(next.Proven, func(r Round) bool { return r.Release == p.Release })
		next.Halts = without(next.Halts, func(r Halt) bool { return p.Retry && r.Blamed.Release == p.Release })
	}
	if changed {
		next.Seq, next.Pointers = s.Seq+1, maps.Clone(pointers)
		*s = next
	}
}

func (s AppState) size() int { return len(s.Halts) + len(s.Proven) + len(s.Settled) }

// promotedSince reports whether a channel was pointed to release after the pointer or retry with that serial.
func (s AppState) promotedSince(release name.Release, serial uint64) bool {
	for _, p := range s.Pointers {
		if p.Release == release && p.Serial > serial {
			return true
		}
	}
	return false
}

// record stores a failure, and reports whether it is the first that blames r.Blamed.
func (s *AppState) record(r Halt) (first bool) {
	s.Seq++
	s.Halts = slices.Clone(s.Halts)
	if at := s.indexOf(r.Blamed, r.Only); at >= 0 {
		r.ID = s.Halts[at].ID
		s.Halts[at] = r
		return false
	}
	r.ID = s.Seq
	s.Halts = append(s.Halts, r)
	if len(without(s.Halts, func(r Halt) bool { return !r.OfSecrets() })) > maxSecretsHalts {
		oldest := slices.IndexFunc(s.Halts, Halt.OfSecrets)
		s.Halts = slices.Delete(s.Halts, oldest, oldest+1)
	}
	return true
}

// Adopt stores a halt from another node, unless a halt here already blames the same version.
func (s *AppState) Adopt(r Halt) {
	if s.indexOf(r.Blamed, r.Only) < 0 {
		s.record(r)
	}
}

// HasProven reports whether a round's first instance has settled.
func (s AppState) HasProven(round Round) bool { return slices.Contains(s.Proven, round) }

func (s *AppState) prove(round Round) {
	if s.HasProven(round) {
		return
	}
	s.Seq++
	s.Proven = slices.Concat(s.Proven[max(0, len(s.Proven)+1-maxProven):], []Round{round})
	if !slices.Contains(s.Settled, round.Release) {
		s.Settled = slices.Concat(s.Settled, []name.Release{round.Release})
	}
}

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

type storedAppState struct {
	Format int `json:"format"`
	AppState
}

// Encode returns the stored form of s.
func (s AppState) Encode() ([]byte, error) {
	return json.Marshal(storedAppState{Format: format, AppState: s})
}

// DecodeAppState reads what [AppState.Encode] wrote. It refuses unknown fields and formats,
// because a halt that it overlooked would let a failed release run.
func DecodeAppState(data []byte) (AppState, error) {
	var stored storedAppState
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err := dec.Decode(&stored)
	if stored.Format > format || stored.Format < format && err == nil {
		err = fmt.Errorf("its format is %d and this torpor reads %d: run a newer torpor", stored.Format, format)
	}
	return stored.AppState, err
}
