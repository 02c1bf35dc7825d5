package journal

import (
	"context"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// Autosleep says whether the node puts instances to sleep, and wakes them, automatically.
type Autosleep struct {
	Sleep bool `json:"sleep"`
	Wake  bool `json:"wake"`
}

// Autosleep returns the node's setting.
func (j *Journal) Autosleep(ctx context.Context) (a Autosleep, err error) {
	if err := j.db.QueryRowContext(ctx, "SELECT sleep, wake FROM autosleep").Scan(&a.Sleep, &a.Wake); err != nil {
		return a, fmt.Errorf("read the journal: %w", err)
	}
	return a, nil
}

// SetAutosleep stores the node's setting.
func (j *Journal) SetAutosleep(ctx context.Context, a Autosleep) error {
	if _, err := j.db.ExecContext(ctx, "UPDATE autosleep SET sleep = ?, wake = ?", a.Sleep, a.Wake); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	j.noteSettings()
	return nil
}

// Users returns the uid of every app that has been given one. A uid outlives
// its app, because files that it owns may remain.
func (j *Journal) Users(ctx context.Context) (map[name.App]int, error) {
	users := make(map[name.App]int)
	rows, err := j.db.QueryContext(ctx, "SELECT app, uid FROM users")
	if err == nil {
		err = sqlitedb.Each(rows, func() error {
			var app name.App
			var uid int
			err := rows.Scan(&app, &uid)
			users[app] = uid
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return users, nil
}

// AddUser gives an app a uid.
func (j *Journal) AddUser(ctx context.Context, app name.App, uid int) error {
	if _, err := j.db.ExecContext(ctx, "INSERT INTO users VALUES (?, ?)", app, uid); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	j.noteSettings()
	return nil
}
