package journal

import (
	"context"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// Contents says where a data directory has files. The values are ordered, so a
// directory whose value is lower than the recorded value has lost files.
type Contents int

// These values are stored, and must not change.
const (
	NoFiles   Contents = iota
	HomeFiles          // only in $HOME, which is hidden and so survives `rm -r DIR/*`
	DataFiles
)

// ContentsChange records what was last seen in an instance's data directory.
type ContentsChange struct {
	Instance name.ID
	Contents Contents
}

// Contents returns the record of every instance whose data directory had files when it was last seen.
func (j *Journal) Contents(ctx context.Context) (map[name.ID]Contents, error) {
	all := make(map[name.ID]Contents)
	rows, err := j.db.QueryContext(ctx, "SELECT instance, contents FROM contents")
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var key string
			var contents Contents
			if err := rows.Scan(&key, &contents); err != nil {
				return err
			}
			id, err := name.ParseID(key)
			all[id] = contents
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return all, nil
}

func (w *writer) putContents(c *ContentsChange) {
	switch {
	case c == nil:
	case c.Contents == NoFiles:
		w.exec("DELETE FROM contents WHERE instance = ?", c.Instance.String())
	default:
		w.exec("INSERT OR REPLACE INTO contents VALUES (?, ?)", c.Instance.String(), c.Contents)
	}
}
