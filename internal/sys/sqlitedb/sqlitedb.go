// Package sqlitedb opens the node's SQLite files: durable, in write-ahead mode,
// and with a format version that is checked before anything is read.
package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite" // The driver.
)

// Schema lists a database's migrations: element n takes format n to format n+1.
// An element must never change once it has been released.
type Schema []string

// Create makes a database in the latest format.
func (s Schema) Create(ctx context.Context, path string) error {
	db, err := open(path, "rwc")
	if err != nil {
		return err
	}
	if err := errors.Join(s.migrate(ctx, db, 0), db.Close()); err != nil {
		return fmt.Errorf("create %s: %w", path, err)
	}
	return nil
}

// Open opens a database that [Schema.Create] made, and brings it to the latest
// format. A file that is missing, empty or in a newer format is an error.
func (s Schema) Open(ctx context.Context, path string) (*sql.DB, error) {
	db, err := open(path, "rw")
	if err != nil {
		return nil, err
	}
	format, err := s.formatOf(ctx, db)
	if err == nil && format < len(s) {
		err = s.migrate(ctx, db, format)
	}
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

// IsCurrent reports whether a database is in the latest format, without
// migrating it. It fails for the same files as [Schema.Open].
func (s Schema) IsCurrent(ctx context.Context, path string) (bool, error) {
	db, err := open(path, "rw")
	if err != nil {
		return false, err
	}
	format, err := s.formatOf(ctx, db)
	if err = errors.Join(err, db.Close()); err != nil {
		return false, fmt.Errorf("open %s: %w", path, err)
	}
	return format == len(s), nil
}

func (s Schema) formatOf(ctx context.Context, db *sql.DB) (format int, err error) {
	err = db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&format)
	switch {
	case err != nil:
	case format <= 0:
		err = errors.New("it is empty, or not torpor's")
	case format > len(s):
		err = fmt.Errorf("its format is %d and this torpor reads up to %d: run a newer torpor", format, len(s))
	}
	return format, err
}

// Copy writes a consistent copy of a database, which may be in use, to a new file.
func Copy(ctx context.Context, from, to string) error {
	db, err := open(from, "rw")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "VACUUM INTO ?", to)
	if err = errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("copy %s: %w", from, err)
	}
	return nil
}

func open(path, mode string) (*sql.DB, error) {
	query := url.Values{
		"mode":    {mode},
		"_txlock": {"immediate"},
		"_pragma": {"busy_timeout(2000)", "journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(8388608)"},
	}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.SetMaxOpenConns(4)
	return db, nil
}

func (s Schema) migrate(ctx context.Context, db *sql.DB, from int) error {
	return Transact(ctx, db, false, func(tx *sql.Tx) error {
		for n, step := range s[from:] {
			if _, err := tx.ExecContext(ctx, step); err != nil {
				return fmt.Errorf("migrate to format %d: %w", from+n+1, err)
			}
		}
		_, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", len(s)))
		return err
	})
}

// Transact runs fn in a transaction, and commits it if fn returns nil.
func Transact(ctx context.Context, db *sql.DB, readOnly bool, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		_ = tx.Rollback() // fn's error is the cause; SQLite may have rolled back already.
		return err
	}
	return tx.Commit()
}

// Each calls fn for each row of a query's result, and closes the rows.
func Each(rows *sql.Rows, fn func() error) error {
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := fn(); err != nil {
			return err
		}
	}
	return rows.Err()
}
