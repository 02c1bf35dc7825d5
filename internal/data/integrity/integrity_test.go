package integrity

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// makeDatabase runs statements on a database that has a table and an index.
func makeDatabase(t *testing.T, statements string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db"))
	if err != nil {
		t.Fatal(err)
	}
	const schema = "CREATE TABLE t (a TEXT, b TEXT); CREATE INDEX i ON t (a); INSERT INTO t VALUES ('x', 'y'), ('z', zeroblob(20000));"
	_, err = db.ExecContext(t.Context(), schema+statements)
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	return dir
}

// redefineIndex returns statements that change what the index is said to hold, and not what it does.
func redefineIndex(columns string) string {
	return "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = 'CREATE INDEX i ON t (" + columns + ")' WHERE name = 'i'"
}

func TestDatabaseIsSoundDamagedOrUnchecked(t *testing.T) {
	cut := makeDatabase(t, "")
	if err := os.Truncate(filepath.Join(cut, "app.db"), 8192); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name, dir        string
		sound, unchecked int
		damage           string
	}{
		{name: "sound", dir: makeDatabase(t, ""), sound: 1},
		{name: "with a collation of the app's", dir: makeDatabase(t, redefineIndex("a COLLATE custom")), unchecked: 1},
		{name: "with a wrong index", dir: makeDatabase(t, redefineIndex("b")), damage: "missing from index i"},
		{name: "cut short", dir: cut, damage: "malformed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := examine(test.dir)
			hasDamage := strings.Contains(got.Damage, test.damage) && (got.Damage == "") == (test.damage == "")
			if err != nil || got.Databases != test.sound || got.Unchecked != test.unchecked || !hasDamage {
				t.Errorf("got %+v and the error %v, want %d sound, %d unchecked and the damage %q", got, err, test.sound, test.unchecked, test.damage)
			}
		})
	}
}

func TestDatabaseThatCannotBeOpenedFailsTheCheck(t *testing.T) {
	dir := makeDatabase(t, "PRAGMA journal_mode = WAL")
	if err := os.Mkdir(filepath.Join(dir, "app.db-wal"), 0o700); err != nil {
		t.Fatal(err)
	}
	if got, err := examine(dir); err == nil || !strings.Contains(err.Error(), `check "app.db"`) {
		t.Errorf("got %+v and the error %v, want an error that names the database", got, err)
	}
}
