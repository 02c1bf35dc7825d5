package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// The methods in this file maintain the file as a copy of another store, with
// that store's revisions. A copy cannot be watched.

// Get returns a key's entry. For an absent key, the value is nil and the revision is zero.
func (s *Store) Get(ctx context.Context, key string) (catalog.Entry, error) {
	e := catalog.Entry{Write: catalog.Write{Key: key}}
	err := s.db.QueryRowContext(ctx, "SELECT value, revision FROM entries WHERE key = ? AND value IS NOT NULL", key).Scan(&e.Value, &e.Revision)
	if errors.Is(err, sql.ErrNoRows) {
		return e, nil
	}
	return e, err
}

// Advance takes the copy from one revision to a later one. It returns
// [catalog.ErrStale] if the copy is not at from.
func (s *Store) Advance(ctx context.Context, from, to catalog.Revision, changes []catalog.Entry) error {
	return s.update(ctx, func(tx *sql.Tx) error {
		var at catalog.Revision
		if err := tx.QueryRowContext(ctx, "SELECT revision FROM clock").Scan(&at); err != nil {
			return err
		}
		if at != from || to <= from {
			return catalog.ErrStale
		}
		return copyIn(ctx, tx, to, changes)
	})
}

// Replace discards the file's contents, and makes it a copy of the given entries.
func (s *Store) Replace(ctx context.Context, revision catalog.Revision, entries []catalog.Entry) error {
	return s.update(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "DELETE FROM entries"); err != nil {
			return err
		}
		return copyIn(ctx, tx, revision, entries)
	})
}

func copyIn(ctx context.Context, tx *sql.Tx, revision catalog.Revision, entries []catalog.Entry) error {
	put, putErr := tx.PrepareContext(ctx, "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)")
	remove, err := tx.PrepareContext(ctx, "DELETE FROM entries WHERE key = ?")
	if err = errors.Join(err, putErr); err != nil { // The statements end with the transaction.
		return err
	}
	for _, e := range entries {
		if e.Value == nil {
			_, err = remove.ExecContext(ctx, e.Key)
		} else {
			_, err = put.ExecContext(ctx, e.Key, e.Value, e.Revision)
		}
		if err != nil {
			return err
		}
	}
	_, err = tx.ExecContext(ctx, "UPDATE clock SET revision = ?", revision)
	return err
}
