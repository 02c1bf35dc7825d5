package sqlite

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/storetest"
)

func openNew(t *testing.T) *Store {
	path := filepath.Join(t.TempDir(), "catalog.db")
	if err := Create(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	s, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) catalog.Store { return openNew(t) })
}

func TestOldDeletionsAreForgottenAndAWatchSaysSo(t *testing.T) {
	s := openNew(t)
	_, first := s.Commit(t.Context(), catalog.Guard{}, []catalog.Write{{Key: "deleted"}})
	_, skip := s.db.ExecContext(t.Context(), "UPDATE clock SET revision = ?", history)
	_, last := s.Commit(t.Context(), catalog.Guard{}, nil)
	var rows int
	if err := errors.Join(first, skip, last, s.db.QueryRowContext(t.Context(), "SELECT count(*) FROM entries").Scan(&rows)); err != nil {
		t.Fatal(err)
	}
	if err := s.Watch(t.Context(), 0, nil); rows != 0 || !errors.Is(err, catalog.ErrCompacted) {
		t.Errorf("%d rows are left, and the watch returned %v", rows, err)
	}
}
