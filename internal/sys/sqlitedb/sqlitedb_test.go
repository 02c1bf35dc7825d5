package sqlitedb

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	first  = Schema{"CREATE TABLE t (a); INSERT INTO t VALUES (1)"}
	second = append(first[:1:1], "ALTER TABLE t ADD b DEFAULT 2")
)

func TestOlderFormatIsMigratedAndNewerRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?#% name.db")
	if err := first.Create(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	if _, err := append(second[:2:2], "NOT SQL").Open(t.Context(), path); err == nil {
		t.Fatal("a broken migration passed")
	}
	db, err := second.Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	var sum int
	err = db.QueryRowContext(t.Context(), "SELECT a + b FROM t").Scan(&sum)
	if db.Close() != nil || sum != 3 {
		t.Errorf("got %d, %v", sum, err)
	}
	if _, err := first.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "format is 2 and this torpor reads up to 1") {
		t.Errorf("got %v", err)
	}
}

func TestDamagedFileIsNeverAnEmptyStart(t *testing.T) {
	dir := t.TempDir()
	for file, content := range map[string]string{"missing": "", "empty": "", "garbage": strings.Repeat("garbage ", 1000)} {
		path := filepath.Join(dir, file)
		if file != "missing" {
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := first.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}
