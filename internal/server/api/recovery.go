package api

import (
	"github.com/torpor-host/torpor/internal/server/control"
)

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

func (s server) getRecovery(out *reply, in *request) error {
	tryWrite, err := in.flag("try_write")
	if err != nil {
		return err
	}
	return sendResult(out, s.node.Recovery(in.Context(), tryWrite), nil)
}

func (s server) postRecoveryKey(out *reply, in *request) error {
	asked, err := decode[KeyRequest](in, maxBody)
	if err != nil {
		return err
	}
	key, err := s.node.ExportRecoveryKey(in.Context(), asked)
	if err == nil && asked.New {
		s.record(in, control.ActKeys, 0, "replaced the recovery key")
	} else if err == nil {
		s.record(in, control.ActKeys, 0, "exported the recovery key")
	}
	return sendResult(out, key, err)
}
