package types

import (
	"time"
)

// Secrets belong to a scope, which is written as an instance's name. The name of the
// default instance stands for the whole app, which need not have been deployed yet.
// [name.App.Previews] stands for all of the app's previews.

// EnvChange is a change to a scope's secrets.
type EnvChange struct {
	Set   map[string]string `json:"set,omitzero"`
	Unset []string          `json:"unset,omitzero"`
	Stage bool              `json:"stage,omitzero"` // apply the change only at the next deploy
	// SkipReserved leaves out the variables that torpor sets itself for the app, such as PORT, and does not refuse them.
	SkipReserved bool `json:"skip_reserved,omitzero"`
}

// EnvChanged is the result of an [EnvChange].
type EnvChanged struct {
	Changed bool      `json:"changed"`
	At      time.Time `json:"at"`               // pass this as "since" when asking for progress
	Halt    *Halt     `json:"halt"`             // an earlier halt, which the change does not lift
	Skipped []string  `json:"skipped,omitzero"` // the variables that skip_reserved left out
}

// Variable is one secret, as the next deploy will have it.
type Variable struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`  // null unless revealed
	Staged bool    `json:"staged"` // running instances do not have it yet
}
