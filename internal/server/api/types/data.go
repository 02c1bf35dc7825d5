package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Snapshot is a copy of an instance's data.
type Snapshot struct {
	ID   name.ID   `json:"id"`
	At   time.Time `json:"at"`
	Kind string    `json:"kind"`
	// Release is the latest release that may have changed the data.
	Release  name.Release `json:"release"`
	Files    int          `json:"files"`
	Bytes    int64        `json:"bytes"`
	OnNode   bool         `json:"on_node"`
	InBucket bool         `json:"in_bucket"`
	Notice   string       `json:"notice,omitzero"`
}

// Snapshots is what can be restored of an instance.
type Snapshots struct {
	Snapshots []Snapshot `json:"snapshots"` // oldest first
	// DatabasesFrom is the earliest time that the data can be restored to from its stream.
	DatabasesFrom *time.Time `json:"databases_from"`
	// Incomplete says why the bucket's snapshots are missing from the list, if they are.
	Incomplete *string `json:"incomplete"`
}

// Verified says that the bucket's latest copy of an instance has been restored, and is sound.
type Verified struct {
	Instance name.Instance `json:"instance"`
	// At is the time that the copy shows. It is null if the instance has never run, and so has no copy.
	At        *time.Time `json:"at"`
	Files     int        `json:"files"`
	Bytes     int64      `json:"bytes"`
	Databases int        `json:"databases"` // how many passed SQLite's integrity check
	// Unchecked counts the databases that only the app can check, for example
	// because they use its own collations.
	Unchecked int `json:"unchecked"`
}

// Moment names a state of an instance's data: by a snapshot, or else by a time. The zero value means now.
type Moment struct {
	Snapshot name.ID   `json:"snapshot,omitzero"`
	At       time.Time `json:"at,omitzero"`
}

// Restored says how an instance's data was replaced.
type Restored struct {
	Instance name.Instance `json:"instance"`
	// At is the time that the restored databases show: every later write is undone.
	// FilesAt is the same for the other files. Both are null after a push.
	At      *time.Time `json:"at"`
	FilesAt *time.Time `json:"files_at"`
	// Kept is the snapshot of the data that was replaced. It is null if the node had no data.
	Kept *name.ID `json:"kept"`
	// Changed counts the files that restoring a snapshot changed, and Examples names a few of them.
	Changed  *int     `json:"changed"`
	Examples []string `json:"examples"`
	Notice   string   `json:"notice,omitzero"`
	// Dependencies are the instances that were restored together with this one.
	Dependencies []name.Instance `json:"dependencies,omitzero"`
}

// Restore asks for an instance's data as it was at a moment.
type Restore struct {
	Moment
	// Partial allows the restore even if a dependency or a mount has no copy from that moment.
	Partial bool `json:"partial,omitzero"`
}
