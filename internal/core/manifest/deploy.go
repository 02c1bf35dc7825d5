package manifest

import (
	"cmp"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const maxConcurrency = 10_000

// Deploy says how one release replaces another.
type Deploy struct {
	Swap        Swap      `toml:"swap" json:"swap"`
	Settle      Duration  `toml:"settle" json:"settle"`
	Drain       Duration  `toml:"drain" json:"drain"`
	HoldTimeout Duration  `toml:"hold_timeout" json:"hold_timeout"`
	Concurrency int       `toml:"concurrency" json:"concurrency"`
	Tolerate    Tolerance `toml:"tolerate" json:"tolerate,omitzero"`
	// Migrate, if set, runs once on each instance before the release first runs there.
	Migrate Command `toml:"migrate" json:"migrate"`
	// Snapshot says that a hold swap copies the data before the new release runs.
	Snapshot  bool      `toml:"snapshot" json:"snapshot"`
	OnFailure OnFailure `toml:"on_failure" json:"on_failure"`
}

// Swap is the way of swapping that an app asks for.
type Swap string

// The ways to swap.
const (
	SwapAuto    Swap = "auto"
	SwapOverlap Swap = "overlap"
	SwapHold    Swap = "hold"
)

// Holds reports whether the release is always deployed by a hold, because it
// must have the data directory to itself.
func (m *Manifest) Holds() bool {
	writes := !m.Deploy.Migrate.IsZero() || len(m.Data.Keep)+len(m.TCP) > 0 || slices.ContainsFunc(m.Mounts, func(mount Mount) bool { return !mount.ReadOnly })
	return m.Deploy.Swap == SwapHold || m.Deploy.Swap == SwapAuto && (writes || m.Handshake != nil || m.hasFixedAddress())
}

// HoldsForData reports whether the release is deployed by a hold on an instance whose data
// directory has a file in it. Many apps migrate their data as they start, without declaring that.
// An app with replicas is exempt, because it is built to share its data.
func (m *Manifest) HoldsForData() bool { return m.Deploy.Swap == SwapAuto && !m.HasReplicas() }

// SameHosts reports whether every instance has the same hosts under both manifests.
func (m *Manifest) SameHosts(other *Manifest) bool {
	return m.HasHosts() == other.HasHosts() && m.InstanceHost == other.InstanceHost && slices.Equal(m.Routes(), other.Routes())
}

func (d Deploy) validate() error {
	if d.Swap == SwapOverlap && !d.Migrate.IsZero() {
		return key("deploy.swap").errorf(`is "overlap", which would keep the old release on data that deploy.migrate has changed: use "hold" or "auto"`)
	}
	return cmp.Or(
		checkChoice("deploy.swap", d.Swap, SwapAuto, SwapOverlap, SwapHold),
		checkDuration("deploy.settle", d.Settle, 0, hour),
		checkDuration("deploy.drain", d.Drain, 0, day),
		checkDuration("deploy.hold_timeout", d.HoldTimeout, millisecond, day),
		checkNumber("deploy.concurrency", d.Concurrency, 1, maxConcurrency),
		d.Tolerate.validate(),
		checkCommand("deploy.migrate", d.Migrate),
	)
}

// OnFailure says what happens when a release fails in a hold.
type OnFailure string

// The values of deploy.on_failure.
const (
	// AutoRestore is Restore, unless the manifest says that the release changes more than a snapshot covers.
	AutoRestore OnFailure = "auto"
	StayDown    OnFailure = "down"
	// Restore restores the snapshot from before the release, if no request, tick or
	// worker has run on the release.
	Restore OnFailure = "restore"
)

// Undoes reports whether the data is restored when the release fails in a hold before it
// has done any work. Under "auto", a release with a migration command is not undone,
// because the command may have changed a database elsewhere.
func (m *Manifest) Undoes() bool {
	d := m.Deploy
	return d.OnFailure == Restore || d.OnFailure == AutoRestore && d.Snapshot && d.Migrate.IsZero() && !m.writesOutside()
}

// CheckRehearsable returns why the release's migration cannot be tried on a copy of an instance's data, or nil if it can.
func (m *Manifest) CheckRehearsable() error {
	if m.Deploy.Migrate.IsZero() {
		return fault.Conflict.Errorf("there is nothing to rehearse, as the release has no deploy.migrate")
	}
	if at := slices.IndexFunc(m.Mounts, func(mount Mount) bool { return mount.WritesOutside() || mount.App != "" }); at >= 0 {
		return fault.Conflict.Errorf("the migration cannot be rehearsed, as it may write to the mount %s, which torpor does not copy", m.Mounts[at].Source)
	}
	if len(m.Needs) > 0 {
		return fault.Conflict.Errorf("the migration cannot be rehearsed, as it may change the dependency %s; "+
			"`torpor instance add %s/test --from %[2]s` makes a preview with copies of both, to deploy to", m.Needs[0].App, m.Name)
	}
	return nil
}
