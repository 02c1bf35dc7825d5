package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// factsAtOnce is well within what a journal will queue.
const factsAtOnce = 10_000

// copyFacts gives every instance of a stopped node the facts of the one
// instance that has run. That is quicker than running each.
func (f *fleet) copyFacts(ctx context.Context) (err error) {
	dir := statedir.Dir(f.State())
	ids, err := tenantIDs(ctx, dir)
	if err != nil {
		return err
	}
	j, err := journal.Open(ctx, dir.Journal(), journal.Limits{Age: time.Hour, Count: factsAtOnce}, slog.Default())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	known, err := j.Facts(ctx)
	if err != nil || len(known) != 1 || len(ids) != f.size {
		return errors.Join(fmt.Errorf("found %d of %d instances, and facts about %d where one has run", len(ids), f.size, len(known)), err)
	}
	facts := slices.Collect(maps.Values(known))[0]
	for batch := range slices.Chunk(ids, factsAtOnce) {
		for _, id := range batch {
			if err := j.Append(journal.Entry{Instance: id, Facts: facts}); err != nil {
				return err
			}
		}
		if err := j.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

func tenantIDs(ctx context.Context, dir statedir.Dir) (ids []name.ID, err error) {
	store, err := sqlite.Open(ctx, dir.Catalog())
	if err != nil {
		return nil, err
	}
	_, err = store.List(ctx, func(e catalog.Entry) error {
		if !strings.Contains(e.Key, "/tenant-") {
			return nil
		}
		var instance catalog.Instance
		err := json.Unmarshal(e.Value, &instance)
		ids = append(ids, instance.ID)
		return err
	})
	return ids, errors.Join(err, store.Close())
}
