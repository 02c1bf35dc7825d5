package rollout

import (
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
)

// InstanceState records which releases have run on one instance's data. Copies share its
// pointers, so a change must replace a pointer, and never write through one.
type InstanceState struct {
	Good     Version      `json:"good,omitzero"`     // the version that last settled
	Previous name.Release `json:"previous,omitzero"` // the good release before Good
	Migrated Migrated     `json:"migrated,omitzero"`
	// RolledBack is a release that has run on the data, and was then left for an older one with
	// no restore. It is zero once that release or a later one has settled.
	RolledBack name.Release `json:"rolled_back,omitzero"`

	FirstRun *FirstRunRecord `json:"intent,omitzero"`
	Marker   *Marker         `json:"marker,omitzero"`

	RetryOverride RetryOverride `json:"pardon,omitzero"`
	Retried       uint64        `json:"retried,omitzero"` // the serial of the last retry seen, valid or not

	// Swap is how the last swap or first run was actually done.
	Swap Swap `json:"swap,omitzero"`
}

// Validate refuses a state that this code could not have written.
func (s InstanceState) Validate() error {
	if m := s.Swap.Mode; m != "" && m != Overlap && m != Hold {
		return fmt.Errorf("its last swap was of the unknown mode %q", m)
	}
	return nil
}

// Swap says how one launch replaces another.
type Swap struct {
	Mode Mode `json:"mode"`
	// Declined, unless empty, is why a hold was used for an app that would otherwise overlap.
	Declined Decline `json:"declined,omitzero"`
}

// Marks reports whether a new release that arrives by this swap leaves a [Marker],
// because it may make the data unusable for the old release.
func (s Swap) Marks() bool { return s.Mode == Hold && s.Declined != NoListener }

// Mode is a kind of swap.
type Mode string

// The modes.
const (
	Overlap Mode = "overlap" // the new launch starts beside the old
	Hold    Mode = "hold"    // every old launch is gone first, while requests wait
)

// Decline is a reason not to overlap.
type Decline string

// The reasons.
const (
	FixedPort  Decline = "fixed_port"
	NoListener Decline = "no_listener" // there is no traffic to switch, and work would be done twice
)

// FirstRunRecord describes an open first run: a run of a version that is not the instance's good one. A first
// run ends with exactly one of [Decision.Settle], [Decision.Fail] and [Decision.Cancel].
type FirstRunRecord struct {
	Seq     uint64  `json:"seq"`
	Serial  uint64  `json:"serial"` // of the last pointer or retry before the run began
	Version Version `json:"version"`
	Launch  name.ID `json:"launch"` // the ID of the run's server
	// Marks says that the run leaves a marker if it executes.
	Marks bool `json:"marks,omitzero"`
	// Preparing says that nothing of the run can have executed yet. A run that marks is
	// stored a second time, with Preparing cleared, before it executes.
	Preparing bool `json:"preparing,omitzero"`
	Executed  bool `json:"executed,omitzero"`
}

// Marker says that a release may have migrated the data.
type Marker struct {
	Release name.Release `json:"release"`
	Seq     uint64       `json:"seq"`    // of the first run that left the marker
	Serial  uint64       `json:"serial"` // of the last pointer or retry before the marker was left
}

// RetryOverride exempts an instance from one halt, until the instance fails again.
type RetryOverride struct {
	HaltID uint64 `json:"epoch"`
	Serial uint64 `json:"serial"` // of the retry
}

// Migrated is the set of releases whose migration has succeeded on an instance.
// Releases that are 64 or more below the newest count as members.
type Migrated struct {
	Newest name.Release `json:"newest"`
	Bits   uint64       `json:"bits"` // bit n stands for Newest-n
}

// Has reports whether r is in the set.
func (m Migrated) Has(r name.Release) bool {
	return r <= m.Newest && (m.Newest-r >= 64 || m.Bits>>(m.Newest-r)&1 == 1)
}

// Includes reports whether every release that other has recorded is in the set.
func (m Migrated) Includes(other Migrated) bool {
	for n := range name.Release(64) {
		if other.Bits>>n&1 == 1 && !m.Has(other.Newest-n) {
			return false
		}
	}
	return true
}

// commonWith returns the releases that are in both sets.
func (m Migrated) commonWith(other Migrated) (common Migrated) {
	if other.Newest < m.Newest { // The newer set may count old releases as members without recording them.
		m, other = other, m
	}
	for n := range name.Release(64) {
		if m.Bits>>n&1 == 1 && other.Has(m.Newest-n) {
			common = common.With(m.Newest - n)
		}
	}
	return common
}

// With returns the set with r in it.
func (m Migrated) With(r name.Release) Migrated {
	if r > m.Newest {
		m = Migrated{Newest: r, Bits: m.Bits << (r - m.Newest)}
	}
	m.Bits |= 1 << (m.Newest - r)
	return m
}
