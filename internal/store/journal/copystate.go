package journal

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// CopyState says how an instance's local data relates to its copy in the
// bucket. Like kept data, it outlasts the instance.
type CopyState struct {
	ID       name.ID       `json:"-"`
	Instance name.Instance `json:"instance"`       // empty deletes the record
	Epoch    uint64        `json:"epoch,omitzero"` // the epoch in which this node writes
	// CopiedAt is when the files were last copied. Unless it is zero, the bucket must have a copy.
	CopiedAt time.Time `json:"copied_at,omitzero"`
	Dirty    bool      `json:"dirty,omitzero"` // something has run since the last whole copy
	IdleFrom time.Time `json:"idle_from,omitzero"`
	Parked   bool      `json:"parked,omitzero"`
	// Damaged says that a check has found the copy damaged, and that no fresh copy has been sent since.
	Damaged bool `json:"damaged,omitzero"`
	// MovingTo, unless zero, is the node that the instance is moving to.
	MovingTo name.ID `json:"bound,omitzero"`

	// Bucket names the bucket that this disk last wrote to or restored from.
	// Earlier versions of torpor left it empty.
	Bucket string `json:"bucket,omitzero"`
	// Entry is the copy or stream that this disk last wrote or restored, and EntryAt is when that entry began.
	Entry   name.ID   `json:"entry,omitzero"`
	EntryAt time.Time `json:"entry_at,omitzero"`
	// Writing, unless zero, is the position in the bucket's head of a later entry
	// that this disk may have written.
	Writing uint64 `json:"writing,omitzero"`
	// StreamingAt is the last time at which this disk is known to have streamed to the bucket.
	StreamingAt time.Time `json:"streaming_at,omitzero"`
	// Replaced says that a user has since replaced the data, which makes it newer than any copy in the bucket.
	Replaced bool `json:"replaced,omitzero"`

	// UnsyncedBoot, unless empty, is the boot of the machine in which durable responses have acknowledged writes
	// that the disk itself may not have yet. UnsyncedFrom is before the first of those writes.
	UnsyncedBoot string    `json:"unsynced_boot,omitzero"`
	UnsyncedFrom time.Time `json:"unsynced_from,omitzero"`

	// AsArrived says that the data has not been replaced or parked since the instance came from another
	// node. ArrivedAs is the fingerprint that the directory had when that data was fetched.
	AsArrived bool   `json:"as_arrived,omitzero"`
	ArrivedAs uint64 `json:"arrived_as,omitzero"`
}

// CopyStates calls each for every record.
func (j *Journal) CopyStates(ctx context.Context, each func(CopyState)) error {
	rows, err := j.db.QueryContext(ctx, "SELECT instance, custody FROM custodies")
	if err == nil {
		err = sqlitedb.Each(rows, func() (err error) {
			var key string
			var text []byte
			var c CopyState
			if err := rows.Scan(&key, &text); err != nil {
				return err
			}
			if c.ID, err = name.ParseID(key); err == nil {
				err = json.Unmarshal(text, &c)
			}
			each(c)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("read the journal: %w", err)
	}
	return nil
}

func (w *writer) putCopyState(c *CopyState) {
	switch {
	case c == nil:
	case c.Instance == "":
		w.exec("DELETE FROM custodies WHERE instance = ?", c.ID.String())
	default:
		w.exec("INSERT OR REPLACE INTO custodies VALUES (?, ?)", c.ID.String(), w.encode(c))
	}
}
