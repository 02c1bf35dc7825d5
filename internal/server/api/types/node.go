package types

import (
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Rotation asks for new keys.
type Rotation struct {
	// Distrust also rejects everything that the old root keys signed. Use it after a key has leaked.
	Distrust bool `json:"distrust,omitzero"`
}

// Rotated is the result of a [Rotation].
type Rotated struct {
	Signed int `json:"signed"` // how many records were signed again
	Sealed int `json:"sealed"` // how many scopes' secrets were encrypted again
	// Nodes lists the signing nodes of a cluster, which are the only ones that can open the new keys.
	Nodes []name.Node `json:"nodes,omitempty"`
}

// Health is the answer to the one call that needs no token.
type Health struct {
	OK bool `json:"ok"`
}

// Upgrade asks a node to hand over to the binary that is now on disk.
type Upgrade struct {
	// Timeout bounds the new binary's check and the wait for calls under way, such as a build or an exec.
	Timeout manifest.Duration `json:"timeout,omitzero"`
	// Force ends those calls.
	Force bool `json:"force,omitzero"`
}

// Upgraded is the result of an [Upgrade].
type Upgraded struct {
	From    string `json:"from"`
	Version string `json:"version"`
	PID     int    `json:"pid"`
}

// RecoveryMode says whether a node keeps its own state in its bucket.
type RecoveryMode string

// The modes.
const (
	RecoveryOn      RecoveryMode = "on"
	RecoveryOff     RecoveryMode = "off"     // its bucket is in its state directory
	RecoveryDrill   RecoveryMode = "drill"   // it was restored for a drill, and only reads the bucket
	RecoveryCluster RecoveryMode = "cluster" // its state is in etcd
)

// Recovery says whether a node could be rebuilt from its bucket.
type Recovery struct {
	Mode   RecoveryMode `json:"mode"`
	Bucket string       `json:"bucket"`
	// BucketError says why the bucket cannot be written to. Unless a write was tried, it comes from
	// the check that the S3 server honours conditional writes.
	BucketError *string `json:"bucket_error"`
	// Exported says that a user has been given the recovery key.
	Exported bool `json:"exported"`
	// Current says that the bucket has the state as it is now. Error says why an upload has failed.
	Current bool    `json:"current"`
	Error   *string `json:"error"`
}

// KeyRequest asks for the recovery key.
type KeyRequest struct {
	// New replaces the key first.
	New bool `json:"new,omitzero"`
}

// RecoveryKey is the answer to a [KeyRequest].
type RecoveryKey struct {
	Key    string `json:"key"`
	Bucket string `json:"bucket"` // as --bucket has it
	// Error says why the bucket does not have the state that the key is to open.
	Error *string `json:"error"`
}
