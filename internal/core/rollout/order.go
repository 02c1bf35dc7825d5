package rollout

import (
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// A retry is valid from when it was signed, give or take the skew between two clocks.
const (
	retryLife = 24 * time.Hour
	maxSkew   = time.Minute
)

// Version is what a launch runs. A change of any part calls for a swap.
type Version struct {
	Release name.Release `json:"release"`
	Env     name.ID      `json:"env,omitzero"` // the app's secrets
	Own     name.ID      `json:"own,omitzero"` // the instance's
}

// Pointer is a channel's order to run a release.
type Pointer struct {
	Release   name.Release `json:"release"`
	ReleaseID name.ID      `json:"release_id"` // numbers begin again if an app is removed
	// Serial places it among all pointers and retries.
	Serial uint64 `json:"serial"`
	// Earlier lists what the channel named before, newest first.
	Earlier []name.Release `json:"earlier,omitempty"`

	// Rollback lifts the markers of instances for which Release is the good one, and with Force all.
	Rollback bool `json:"rollback,omitzero"`
	Force    bool `json:"force,omitzero"`
	// Retry lifts the failure records of Release.
	Retry bool `json:"retry,omitzero"`
}

// Retry is an order to let one instance try what a failure record keeps from it.
type Retry struct {
	Instance name.ID      `json:"instance"`
	Release  name.Release `json:"release"`
	Epoch    uint64       `json:"epoch"` // of the record
	Serial   uint64       `json:"serial"`
	At       time.Time    `json:"at"`
}

// Offer is what the catalog asks one instance to run. Its orders have been
// verified, and the book has accepted its pointer.
type Offer struct {
	Version Version
	Pointer Pointer
	Retry   *Retry // the latest, if there is one
	// EnvFor and OwnFor are the releases that those secrets were staged for, if any.
	EnvFor, OwnFor name.Release
}

// Why a retry is ignored.
var (
	ErrReplayed   = errors.New("a later one has been seen")
	ErrExpired    = errors.New("it is more than 24 hours old, or from the future")
	ErrMismatched = errors.New("it does not name the failure that holds the instance back")
)

// AcceptRetry acts on the offer's retry, the first time that it sees it.
//
// A retry leaves a marker standing until the new attempt replaces it, so that
// an attempt which never executes cannot open the way for an older release.
func (c Decision) AcceptRetry(instance name.ID, now time.Time) error {
	retry := c.Offer.Retry
	switch {
	case retry == nil || retry.Serial == c.Retried:
		return nil
	case retry.Serial < c.Retried:
		return ErrReplayed
	}
	c.Retried = retry.Serial
	switch record := c.AppRollout.Against(c.Offer.Version, c.Good, RetryOverride{}); {
	case now.Before(retry.At.Add(-maxSkew)) || now.After(retry.At.Add(retryLife+maxSkew)):
		return ErrExpired
	case retry.Instance != instance || record == nil || record.Epoch != retry.Epoch || record.Blamed.Release != retry.Release:
		return ErrMismatched
	}
	c.RetryOverride = RetryOverride{Epoch: retry.Epoch, Serial: retry.Serial}
	return nil
}

// AcceptRollback drops a marker that the offer's pointer lifts, so that it
// stays lifted when the channel moves on. Nothing of its release may be running.
func (c Decision) AcceptRollback() {
	if c.ActiveMarker() == nil {
		c.Marker = nil
	}
}
