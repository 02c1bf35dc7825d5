package sdk

import (
	"context"
	"time"
)

// Source is one kind of background work, such as a table of jobs. S is the
// type of the app's snapshot.
type Source[S any] struct {
	Name string

	// Timers says that the rows are recurring timers. All such sources together
	// may report 128 rows. Any other may report 10,000.
	Timers bool

	// Read reports every row that needs the app, now or later. It has 5 seconds.
	// It must change nothing: claim no timer, extend no retention and read no
	// secret. An error or too many rows refuses sleep, so never truncate.
	Read func(ctx context.Context, snapshot S) ([]Row, error)
}

// Row is one piece of background work. A change to any field between the
// node's two reads keeps the app awake.
type Row struct {
	ID       string
	Revision string // optional: whatever else should void the proof if it changes
	State    State
	Due      time.Time // required if Waiting; invent none for work that polls
}

// State says whether a row lets the app sleep.
type State int

// The states of a row.
const (
	Unknown  State = iota // refuses sleep, as does any value not listed here
	Waiting               // allows sleep until Due
	Working               // is ready or unfinished, and refuses sleep
	Finished              // needs nothing more
)
