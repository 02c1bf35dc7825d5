package stream

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/benbjohnson/litestream"
	"github.com/benbjohnson/litestream/file"
	"github.com/superfly/ltx"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// busyPatience is short, as one locked database holds up the others.
const busyPatience = 250 * time.Millisecond

// source is a database whose commits Litestream captures into local files. Its own replica is never used.
type source struct {
	path       string
	info       fs.FileInfo
	db         *litestream.DB
	taken      ltx.TXID // the last of Litestream's files that the stack has
	capturedAt time.Time
	stack      stack
}

func openSource(path string) (*source, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(".", "")
	if err != nil {
		return nil, err
	}
	// Litestream keeps its files beside the name that it is given, and puts that in a URI unescaped.
	alias := filepath.Join(dir, "db")
	db := litestream.NewDB(alias)
	db.MonitorInterval, db.ShutdownSyncTimeout, db.BusyTimeout = 0, 0, busyPatience
	db.CheckpointInterval = 0 // Each takes the write lock, so only a long log is worth one.
	db.Replica = litestream.NewReplicaWithClient(db, file.NewReplicaClient(filepath.Join(dir, "unused")))
	db.Replica.MonitorEnabled = false
	s := &source{path: path, info: info, db: db, stack: stack{dir: dir}}
	if err := errors.Join(os.Symlink(path, alias), os.Symlink(path+"-wal", db.WALPath()), db.Open()); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// isCurrent reports whether its path still names the same file.
func (s *source) isCurrent() bool {
	info, err := os.Lstat(s.path)
	return err == nil && os.SameFile(info, s.info)
}

// capture gives the stack all that has been committed.
func (s *source) capture(ctx context.Context) error {
	s.capturedAt = time.Now()
	err := s.db.Sync(ctx)
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code()&0xff == sqlite3.SQLITE_BUSY {
		return fmt.Errorf("the app keeps it locked (%w): if that lasts, look for a long transaction or locking_mode=EXCLUSIVE", err)
	} else if err != nil {
		return err
	}
	pos, err := s.db.Pos()
	if err != nil {
		return err
	} else if pos.TXID == 0 {
		return fs.ErrNotExist // Litestream takes that for success.
	}
	for ; s.taken < pos.TXID; s.taken++ {
		if err := s.stack.take(s.db.LTXPath(0, s.taken+1, s.taken+1)); err != nil {
			return err
		}
		_ = os.Remove(s.db.LTXPath(0, s.taken, s.taken)) // Litestream needs only its last.
	}
	return s.stack.tidy(ctx)
}

func (s *source) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel() // Or Litestream would sync once more, perhaps with another database's log.
	_ = s.db.Close(ended)
	if s.isCurrent() {
		_ = foldLog(s.path) // A log that stays is still part of a sound database.
	}
	_ = os.RemoveAll(s.stack.dir) // The runner removes what stays.
}

// foldLog does what the app's last connection would have, had the agent's not outlived it: it
// moves the write-ahead log into the database and deletes it. While the app runs it does nothing.
func foldLog(path string) error {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw"}).String())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(context.Background(), "PRAGMA schema_version")
	return errors.Join(err, db.Close())
}
