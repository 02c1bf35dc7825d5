package main

import (
	"context"
	"log"

	"github.com/torpor-host/torpor/sdk"
)

// newHandshake tells the SDK of everything that the worker waits for. Work that
// is missing here would be slept through.
func newHandshake(s *store, p periods) (*sdk.Handshake, error) {
	return sdk.NewHandshake(sdk.HandshakeConfig[agenda]{
		Snapshot: func(context.Context) (agenda, error) { return s.view().Agenda, nil },
		Sources: []sdk.Source[agenda]{
			{Name: "timers", Timers: true, Read: timerRows},
			{Name: "reminders", Read: func(_ context.Context, a agenda) ([]sdk.Row, error) {
				return itemRows(a.Reminders), nil
			}},
			{Name: "notes", Read: func(_ context.Context, a agenda) ([]sdk.Row, error) {
				return itemRows(a.Notes), nil
			}},
			{Name: "credential", Read: func(_ context.Context, a agenda) ([]sdk.Row, error) {
				return []sdk.Row{{ID: "refresh", State: sdk.Waiting, Due: a.refreshAt(p)}}, nil
			}},
		},
		OnRefusal: func(reason error) { log.Print("staying awake: ", reason) },
	})
}

func timerRows(_ context.Context, a agenda) (rows []sdk.Row, _ error) {
	for name, due := range a.Timers {
		rows = append(rows, sdk.Row{ID: name, State: sdk.Waiting, Due: due})
	}
	return rows, nil
}

func itemRows(items []item) (rows []sdk.Row) {
	for _, it := range items {
		rows = append(rows, sdk.Row{ID: it.ID, State: sdk.Waiting, Due: it.Due})
	}
	return rows
}
