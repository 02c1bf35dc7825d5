package journal

import (
	"context"
	"fmt"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// AppRollout is an app's name together with its rollout state.
type AppRollout struct {
	App        name.App
	AppRollout rollout.AppState
}

// AppRollouts returns the rollout state of every app that has ever had one stored.
func (j *Journal) AppRollouts(ctx context.Context) (map[name.App]rollout.AppState, error) {
	appRollouts := make(map[name.App]rollout.AppState)
	rows, err := j.db.QueryContext(ctx, "SELECT app, book FROM books")
	if err == nil {
		err = sqlitedb.Each(rows, func() (err error) {
			var app name.App
			var text []byte
			if err := rows.Scan(&app, &text); err != nil {
				return err
			}
			if appRollouts[app], err = rollout.DecodeAppState(text); err != nil {
				return fmt.Errorf("the rollout state of %s: %w", app, err)
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return appRollouts, nil
}

// putAppRollouts writes each app's last rollout state in a batch.
func (w *writer) putAppRollouts(batch []Entry) {
	last := make(map[name.App]*AppRollout)
	for _, e := range batch {
		if e.AppRollout != nil {
			last[e.AppRollout.App] = e.AppRollout
		}
	}
	for app, b := range last {
		text, err := b.AppRollout.Encode()
		if w.err == nil {
			w.err = err
		}
		w.exec("INSERT OR REPLACE INTO books VALUES (?, ?)", app, string(text))
	}
}
