// Package sqlite is the catalog's store for a single node.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/reserve"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// history is the number of commits for which a deleted key stays as a row with
// no value. That row is how a watch learns of the deletion.
const history = 10_000

// logSuffix names the write-ahead log, the only file that a commit must write. SQLite holds
// no lock on that file, so opening and closing it here drops no lock.
const logSuffix = "-wal"

var schema = sqlitedb.Schema{`
	CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB, revision INTEGER NOT NULL) WITHOUT ROWID;
	CREATE INDEX entries_by_revision ON entries (revision);
	CREATE TABLE clock (revision INTEGER NOT NULL);
	INSERT INTO clock VALUES (0);
`}

// Store is a [catalog.Store] in one file, which only one process may write.
type Store struct {
	db   *sql.DB
	path string

	mu        sync.Mutex
	committed chan struct{} // closed and replaced at each commit
}

// Create makes an empty store.
func Create(ctx context.Context, path string) error { return schema.Create(ctx, path) }

// IsCurrent reports whether Open would leave the file's format as it is.
func IsCurrent(ctx context.Context, path string) (bool, error) { return schema.IsCurrent(ctx, path) }

// Open opens a store that Create made.
func Open(ctx context.Context, path string) (*Store, error) {
	db, err := schema.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	reserve.Extend(path + logSuffix)
	return &Store{db: db, path: path, committed: make(chan struct{})}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// List implements [catalog.Store].
func (s *Store) List(ctx context.Context, fn func(catalog.Entry) error) (catalog.Revision, error) {
	return s.read(ctx, fn, "SELECT key, value, revision FROM entries WHERE value IS NOT NULL AND +revision > ?", 0)
}

// Since calls fn for the entries that have been set or deleted after a revision. If after
// is zero, it calls fn for every existing entry. It returns the present revision, or
// [catalog.ErrCompacted] if deletions may have been forgotten.
func (s *Store) Since(ctx context.Context, after catalog.Revision, fn func(catalog.Entry) error) (catalog.Revision, error) {
	if after == 0 {
		return s.List(ctx, fn)
	}
	now, err := s.read(ctx, fn, "SELECT key, value, revision FROM entries WHERE revision > ?", after)
	if err == nil && now-after > history {
		err = catalog.ErrCompacted
	}
	return now, err
}

// Watch implements [catalog.Store].
func (s *Store) Watch(ctx context.Context, after catalog.Revision, fn func([]catalog.Entry, catalog.Revision) error) error {
	for {
		s.mu.Lock()
		committed := s.committed
		s.mu.Unlock()

		var entries []catalog.Entry
		collect := func(e catalog.Entry) error { entries = append(entries, e); return nil }
		now, err := s.read(ctx, collect, "SELECT key, value, revision FROM entries WHERE revision > ? ORDER BY revision", after)
		switch {
		case err != nil:
			return err
		case now-after > history:
			return catalog.ErrCompacted
		case now > after:
			if err := fn(entries, now); err != nil {
				return err
			}
			after = now
		}
		select {
		case <-committed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// read runs a query for entries, and returns the revision that it saw.
func (s *Store) read(ctx context.Context, fn func(catalog.Entry) error, query string, after catalog.Revision) (now catalog.Revision, err error) {
	err = sqlitedb.Transact(ctx, s.db, true, func(tx *sql.Tx) error {
		if err := tx.QueryRowContext(ctx, "SELECT revision FROM clock").Scan(&now); err != nil {
			return err
		}
		rows, err := tx.QueryContext(ctx, query, after)
		if err != nil {
			return err
		}
		return sqlitedb.Each(rows, func() error {
			var e catalog.Entry
			if err := rows.Scan(&e.Key, &e.Value, &e.Revision); err != nil {
				return err
			}
			return fn(e)
		})
	})
	return now, err
}

// Commit implements [catalog.Store].
func (s *Store) Commit(ctx context.Context, guard catalog.Guard, writes []catalog.Write) (now catalog.Revision, err error) {
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}
	// Once begun, a commit runs to its end, so that an error means that nothing changed.
	ctx = context.WithoutCancel(ctx)
	err = s.update(ctx, func(tx *sql.Tx) error {
		if err := check(ctx, tx, guard); err != nil {
			return err
		}
		if err := tx.QueryRowContext(ctx, "UPDATE clock SET revision = revision + 1 RETURNING revision").Scan(&now); err != nil {
			return err
		}
		return write(ctx, tx, writes, now)
	})
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.committed)
	s.committed = make(chan struct{})
	return now, nil
}

// update commits a transaction. It draws on the reserve if an app has filled the
// disk, because stopping or removing that app takes a commit.
func (s *Store) update(ctx context.Context, fn func(*sql.Tx) error) error {
	defer reserve.Extend(s.path + logSuffix)
	return reserve.Beside(s.path).Retry(func() error { return sqlitedb.Transact(ctx, s.db, false, fn) })
}

func check(ctx context.Context, tx *sql.Tx, guard catalog.Guard) error {
	var found catalog.Revision
	err := tx.QueryRowContext(ctx, "SELECT revision FROM entries WHERE key = ? AND value IS NOT NULL", guard.Key).Scan(&found)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if found != guard.Revision {
		return catalog.ErrStale
	}
	return nil
}

func write(ctx context.Context, tx *sql.Tx, writes []catalog.Write, now catalog.Revision) error {
	put, err := tx.PrepareContext(ctx, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)")
	if err != nil {
		return err
	}
	defer func() { _ = put.Close() }()
	for _, w := range writes {
		if _, err := put.ExecContext(ctx, w.Key, w.Value, now); err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, "DELETE FROM entries WHERE revision = ? AND value IS NULL", now-history)
	return err
}
