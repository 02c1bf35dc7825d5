// Package catalogtest gives tests a real catalog.
package catalogtest

import (
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Open returns an empty catalog in SQLite, which follows its own commits until the test ends.
func Open(t *testing.T) *catalog.Catalog {
	t.Helper()
	path := filepath.Join(t.TempDir(), "catalog.db")
	check.OK(t, sqlite.Create(t.Context(), path))
	store, err := sqlite.Open(t.Context(), path)
	check.OK(t, err)
	root, err := keys.NewRoot()
	check.OK(t, err)
	c, err := catalog.Open(t.Context(), store, catalog.Trust{Root: root, Log: slog.New(slog.DiscardHandler)})
	check.OK(t, err)
	followed := make(chan error)
	go func() { followed <- c.Follow(t.Context(), func(catalog.Change) {}) }()
	t.Cleanup(func() { check.OK(t, errors.Join(<-followed, store.Close())) })
	return c
}
