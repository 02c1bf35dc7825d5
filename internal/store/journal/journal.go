// Package journal records what has happened on this node: the facts about each instance, its timers,
// each app's rollout state, the events that users see, and the node's settings.
//
// The journal is one SQLite file. [Journal.Append] queues an [Entry] and returns at once. One goroutine commits
// the queue in order, many entries to a transaction, and retries until it succeeds. Read write.go first.
package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/reserve"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

var schema = sqlitedb.Schema{`
	CREATE TABLE facts (instance TEXT PRIMARY KEY, facts TEXT NOT NULL) WITHOUT ROWID;
	CREATE TABLE events (
		seq INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, instance TEXT NOT NULL, kind TEXT NOT NULL,
		cause TEXT NOT NULL, detail TEXT NOT NULL, release INTEGER NOT NULL, took_ms REAL);
	CREATE INDEX events_by_instance ON events (instance, seq);
	CREATE TABLE users (app TEXT PRIMARY KEY, uid INTEGER NOT NULL UNIQUE) WITHOUT ROWID;
	CREATE TABLE autosleep (sleep INTEGER NOT NULL, wake INTEGER NOT NULL);
	INSERT INTO autosleep VALUES (1, 1);
`, `
	CREATE TABLE timers (
		instance TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, spec TEXT NOT NULL, path TEXT NOT NULL,
		at INTEGER NOT NULL, next INTEGER NOT NULL, sent INTEGER NOT NULL, last INTEGER NOT NULL, attempts INTEGER NOT NULL,
		PRIMARY KEY (instance, kind, name)) WITHOUT ROWID;
	CREATE TABLE runs (seq INTEGER PRIMARY KEY, instance TEXT NOT NULL, series TEXT NOT NULL, run TEXT NOT NULL);
	CREATE INDEX runs_by_series ON runs (instance, series, seq);
`, `
	CREATE TABLE books (app TEXT PRIMARY KEY, book TEXT NOT NULL) WITHOUT ROWID;
`, `
	ALTER TABLE events ADD COLUMN caller TEXT;
`, `
	CREATE TABLE custodies (instance TEXT PRIMARY KEY, custody TEXT NOT NULL) WITHOUT ROWID;
`, `
	ALTER TABLE events ADD COLUMN agent TEXT NOT NULL DEFAULT '';
	ALTER TABLE events ADD COLUMN outcome TEXT NOT NULL DEFAULT '';
	CREATE TABLE days (instance TEXT PRIMARY KEY, stale_at INTEGER, day BLOB NOT NULL);
	CREATE INDEX days_by_staleness ON days (stale_at);
	CREATE TABLE footprints (app TEXT PRIMARY KEY, bytes INTEGER NOT NULL) WITHOUT ROWID;
	CREATE TABLE cursors (reader TEXT PRIMARY KEY, after INTEGER NOT NULL) WITHOUT ROWID;
`, `
	CREATE TABLE contents (instance TEXT PRIMARY KEY, contents INTEGER NOT NULL) WITHOUT ROWID;
`, `
	CREATE TABLE usage (
		at INTEGER NOT NULL, instance TEXT NOT NULL, origin TEXT NOT NULL,
		requests INTEGER NOT NULL, bytes_in INTEGER NOT NULL, bytes_out INTEGER NOT NULL,
		awake INTEGER NOT NULL, cpu INTEGER NOT NULL, memory REAL NOT NULL,
		PRIMARY KEY (at, instance, origin)) WITHOUT ROWID;
	CREATE INDEX usage_within_hours ON usage (at) WHERE at % 3600 != 0;
	CREATE INDEX usage_within_days ON usage (at) WHERE at % 86400 != 0;
	CREATE TABLE sizes (
		instance TEXT NOT NULL, at INTEGER NOT NULL, disk INTEGER NOT NULL, bucket INTEGER NOT NULL,
		PRIMARY KEY (instance, at)) WITHOUT ROWID;
	CREATE TABLE unmeasured (instance TEXT PRIMARY KEY) WITHOUT ROWID;
`}

// Limits bounds the events that are kept.
type Limits struct {
	Age   time.Duration
	Count int
}

// Journal is the node's own database.
type Journal struct {
	reserve reserve.Reserve
	db      *sql.DB
	limits  Limits
	log     *slog.Logger

	openedAfter int64 // the number of the last event of earlier runs

	changing sync.Mutex // held during a transaction, so that a long one does not make another time out

	queued  chan struct{} // has a token when the writer has work
	closing chan struct{}
	closed  chan struct{}

	mu        sync.Mutex // guards the rest
	queue     []Entry
	lingering bool          // a timer will wake the writer
	written   chan struct{} // closed and replaced at each commit
	changes   changes
}

// Create makes an empty journal.
func Create(ctx context.Context, path string) error { return schema.Create(ctx, path) }

// IsCurrent reports whether Open would leave the file's format as it is.
func IsCurrent(ctx context.Context, path string) (bool, error) { return schema.IsCurrent(ctx, path) }

// Open opens a journal that Create made.
func Open(ctx context.Context, path string, limits Limits, log *slog.Logger) (*Journal, error) {
	db, err := schema.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	j := &Journal{
		db: db, reserve: reserve.Beside(path), limits: limits, log: log,
		queued: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
		written: make(chan struct{}),
	}
	if j.openedAfter, err = j.seqBefore(ctx, Query{}); err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", path, err), db.Close())
	}
	go j.writeUntilClosed()
	return j, nil
}

// Close writes what is queued, and closes the file.
func (j *Journal) Close() error {
	close(j.closing)
	<-j.closed
	return j.db.Close()
}

// Facts returns the facts about every instance that has any.
func (j *Journal) Facts(ctx context.Context) (map[name.ID]lifecycle.Facts, error) {
	rows, err := j.db.QueryContext(ctx, "SELECT instance, facts FROM facts")
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	all := make(map[name.ID]lifecycle.Facts)
	// Most instances have the same few facts, and decoding is the slow part.
	decoded := make(map[string]lifecycle.Facts)
	err = sqlitedb.Each(rows, func() error {
		var key, text string
		if err := rows.Scan(&key, &text); err != nil {
			return err
		}
		id, err := name.ParseID(key)
		if err != nil {
			return err
		}
		facts, ok := decoded[text]
		if !ok {
			if facts, err = decodeFacts(text); err != nil {
				return fmt.Errorf("instance %s: %w", id, err)
			}
			decoded[text] = facts
		}
		all[id] = facts
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return all, nil
}

// MarkStopped changes a copy of a running node's journal to look as if the node had shut down.
func MarkStopped(ctx context.Context, path string) (err error) {
	j := new(Journal)
	if j.db, err = schema.Open(ctx, path); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.db.Close()) }()
	all, err := j.Facts(ctx)
	var batch []Entry
	for id, facts := range all {
		if stopped := facts.Stopped(); stopped != facts {
			batch = append(batch, Entry{Instance: id, Facts: stopped})
		}
	}
	return errors.Join(err, j.commit(ctx, batch))
}

// decodeFacts refuses unknown fields and values, because a wrong guess could
// start a second server, or stop one that is in use.
func decodeFacts(text string) (facts lifecycle.Facts, err error) {
	dec := json.NewDecoder(strings.NewReader(text))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&facts); err != nil {
		return facts, err
	}
	return facts, facts.Validate()
}
