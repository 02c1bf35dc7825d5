package control

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Replication is the state of the bucket's copy of an instance's data.
type Replication struct {
	Bucket  string `json:"bucket"`
	OnNode  bool   `json:"on_node"` // the bucket is in the state directory, and would be lost with it
	Parked  bool   `json:"parked"`
	Current bool   `json:"current"` // the bucket has every write
	// LagMS is the age of the oldest write that the bucket may lack.
	LagMS *int64 `json:"lag_ms"`
	// CopiedAt is the time that the data would go back to if the node were lost.
	CopiedAt  *time.Time `json:"copied_at"`
	Databases []string   `json:"databases"` // the SQLite databases that the stream has found; at most 100
	Error     *string    `json:"error"`     // why the copy is falling behind
}

func (c *Control) replicationOf(r catalog.Resolved) *Replication {
	status := c.cfg.Data.Status(r.ID)
	if !r.Release.Manifest.Data.Replicate && !status.Parked {
		return nil
	}
	d := &Replication{
		Bucket: c.cfg.Data.Bucket(), OnNode: c.cfg.Data.IsBucketOnNode(), Parked: status.Parked, Current: status.Current,
		CopiedAt: timeOrNil(status.CopiedAt), Databases: append([]string{}, status.Databases...),
	}
	if status.Current {
		d.LagMS = new(int64(0))
	} else if !status.SafeAt.IsZero() {
		d.LagMS = new(max(time.Since(status.SafeAt).Milliseconds(), 0))
	}
	if status.Err != nil {
		d.Error = new(status.Err.Error())
	}
	return d
}

// Summary says in a phrase what the loss of the node would lose.
func (d *Replication) Summary() string {
	switch {
	case d.Parked && !d.Current:
		return "it is parked, and its only copy has not been seen in " + d.Bucket
	case d.Parked:
		return "the only one is in " + d.Bucket
	case d.Current:
		return "current, in " + d.Bucket
	case d.CopiedAt == nil:
		return "none yet in " + d.Bucket
	}
	if d.LagMS == nil {
		return "in " + d.Bucket + ", behind by an unknown time"
	}
	return fmt.Sprintf("in %s, %s behind", d.Bucket, human.Duration(time.Duration(*d.LagMS)*time.Millisecond))
}

func (d *Replication) redacted() *Replication {
	if d == nil {
		return nil
	}
	shown := &Replication{Bucket: withheld, OnNode: d.OnNode, Parked: d.Parked, Current: d.Current, LagMS: d.LagMS, CopiedAt: d.CopiedAt, Databases: []string{}}
	if d.Error != nil {
		shown.Error = new(withheld)
	}
	return shown
}
