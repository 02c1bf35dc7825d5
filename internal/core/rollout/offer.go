package rollout

import (
	"cmp"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// A retry is valid for retryLife after it was signed, give or take the skew between two clocks.
const (
	retryLife = 24 * time.Hour
	maxSkew   = time.Minute
)

// Version is what a launch runs. A change of any part calls for a swap.
type Version struct {
	Release         name.Release `json:"release"`
	AppSecrets      name.ID      `json:"env,omitzero"` // the version of the app's secrets
	InstanceSecrets name.ID      `json:"own,omitzero"` // the version of the instance's own secrets
}

// Pointer says which release a channel points to, and how it came to.
type Pointer struct {
	Release   name.Release `json:"release"`
	ReleaseID name.ID      `json:"release_id"` // unique, whereas release numbers start again if an app is removed
	// Serial orders this pointer among all pointers and retries.
	Serial uint64 `json:"serial"`
	// Since, unless zero, is the serial of the pointer that brought Release to the channel. It is
	// set when the channel is pointed again to the release that it has.
	Since uint64 `json:"since,omitzero"`
	// Earlier lists the releases that the channel pointed to before, newest first.
	Earlier []name.Release `json:"earlier,omitempty"`

	// Rollback lifts the marker of each instance whose good release is Release.
	// With Force, it lifts every instance's marker.
	Rollback bool `json:"rollback,omitzero"`
	Force    bool `json:"force,omitzero"`
	// Retry lifts the halts of Release.
	Retry bool `json:"retry,omitzero"`
	// EagerAt, unless zero, is when the pointer was made, in Unix milliseconds. The sleeping
	// instances that existed then are woken for their first run of Release.
	EagerAt int64 `json:"eager_at,omitzero"`
}

// FirstSerial returns the serial of the pointer that brought the release to the channel.
func (p Pointer) FirstSerial() uint64 { return cmp.Or(p.Since, p.Serial) }

// Retry is a user's latest order about what one instance runs. It lets the instance try a version that a halt
// forbids, or pins the instance, or does both. A Retry that does neither only ends the pin before it.
type Retry struct {
	Instance name.ID      `json:"instance"`
	Release  name.Release `json:"release"`
	HaltID   uint64       `json:"epoch"` // the ID of that halt, or zero
	Serial   uint64       `json:"serial"`
	At       time.Time    `json:"at"`
	Pin      Pin          `json:"pin,omitzero"`
}

// Offer is what the catalog asks one instance to run. Its pointer and its retry
// have been verified, and the [AppState] has accepted its pointer.
type Offer struct {
	Instance name.ID
	Version  Version
	Pointer  Pointer
	Retry    *Retry // the latest retry, if there is one
	// EnvFor and OwnFor are the releases that Version.Env and Version.Own were staged for, or zero.
	EnvFor, OwnFor name.Release
}

// The reasons for which a retry is ignored.
var (
	ErrReplayed   = errors.New("a later one has been seen")
	ErrExpired    = errors.New("it is more than 24 hours old, or from the future")
	ErrMismatched = errors.New("it does not name the failure that blocks the instance")
)

// AcceptRetry acts on the offer's retry, unless the instance has seen that retry before.
//
// A retry leaves the marker in place until the new first run replaces it. So a first
// run that never executes cannot open the way for an older release.
func (d Decision) AcceptRetry(instance name.ID, now time.Time) error {
	retry := d.Offer.Retry
	switch {
	case retry == nil || retry.Serial == d.Retried:
		return nil
	case retry.Serial < d.Retried:
		return ErrReplayed
	}
	d.Retried = retry.Serial
	switch record := d.HaltToRetry(); {
	case retry.HaltID == 0 && retry.Instance == instance:
		d.RetryOverride.HaltID = 0 // An earlier retry no longer exempts the instance.
		return nil
	case now.Before(retry.At.Add(-maxSkew)) || now.After(retry.At.Add(retryLife+maxSkew)):
		return ErrExpired
	case retry.Instance != instance || record == nil || record.ID != retry.HaltID || record.Blamed.Release != retry.Release:
		return ErrMismatched
	}
	d.RetryOverride = RetryOverride{HaltID: retry.HaltID, Serial: retry.Serial}
	return nil
}

// AcceptRollback deletes a marker that the offer lifts, so that the marker stays lifted when
// the channel points elsewhere. No launch of the marker's release may be running.
func (d Decision) AcceptRollback() {
	if d.Marker != nil && d.ActiveMarker() == nil {
		d.RolledBack = max(d.RolledBack, d.Marker.Release)
		d.Marker = nil
	}
}
