package e2e

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite" // The driver.

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// private returns the path of one of the node's own files.
func (n *node) private(file string) string { return filepath.Join(n.State(), "private", file) }

// execSQL changes one of the node's databases behind its back.
func (n *node) execSQL(file, statements string) {
	n.t.Helper()
	db := openSQL(n.t, n.private(file))
	_, err := db.ExecContext(n.t.Context(), statements)
	check.OK(n.t, errors.Join(err, db.Close()))
}

// querySQL reads one value from one of the node's databases.
func (n *node) querySQL(file, query string) string {
	n.t.Helper()
	return querySQL(n.t, n.private(file), query)
}

func querySQL(t *testing.T, path, query string) (value string) {
	t.Helper()
	db := openSQL(t, path)
	check.OK(t, errors.Join(db.QueryRowContext(t.Context(), query).Scan(&value), db.Close()))
	return value
}

func openSQL(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+path+"?mode=rw&_pragma=busy_timeout(60000)")
	check.OK(t, err)
	return db
}
