package types

import (
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Setting is a key of the manifest that can change without a deploy, and the value in force for some scope.
type Setting struct {
	Key manifest.Setting `json:"key"`
	// Value is written as in a manifest, or is "none". The hashes of passwords are masked.
	Value  manifest.Value  `json:"value"`
	Source manifest.Source `json:"source"`
	// Unused, unless null, says why a value that would win over this one does not apply.
	Unused *string `json:"unused"`
}

// SettingsChange is a change to the settings of the node, an app or an instance. A value is written
// as in a manifest, though text needs no quotes. "none" lifts a list, a limit or a command.
type SettingsChange struct {
	Set   map[manifest.Setting]string `json:"set,omitzero"`
	Add   map[manifest.Setting]string `json:"add,omitzero"` // items to add to the list that is in force
	Unset []manifest.Setting          `json:"unset,omitzero"`
}

// SettingsChanged is the result of a [SettingsChange].
type SettingsChanged struct {
	Changed  bool     `json:"changed"`
	Warnings []string `json:"warnings"`
	// DatabaseVariables has the variable in which the app now finds the URL of each of its databases.
	DatabaseVariables map[name.App]string `json:"database_variables,omitempty"`
}
