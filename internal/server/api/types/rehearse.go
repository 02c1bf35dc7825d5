package types

import "github.com/torpor-host/torpor/internal/core/name"

// Rehearsal asks for a release's migration to be run on a copy of the data of each instance that follows a channel.
type Rehearsal struct {
	Release name.Release `json:"release"`
}

// Rehearsed is one instance's part in a rehearsal. The stream that answers a [Rehearsal] has one for each instance.
type Rehearsed struct {
	Instance name.Instance    `json:"instance"`
	Total    int              `json:"total"` // how many instances the rehearsal has
	Outcome  RehearsalOutcome `json:"outcome"`
	TookMS   int64            `json:"took_ms"`         // how long the migration ran
	Detail   string           `json:"detail,omitzero"` // why it did not pass
	Output   []string         `json:"output,omitzero"` // a failed migration's last lines
}

// RehearsalOutcome says how a rehearsal went for one instance.
type RehearsalOutcome string

// The outcomes.
const (
	RehearsalPassed  RehearsalOutcome = "passed"
	RehearsalFailed  RehearsalOutcome = "failed"
	RehearsalSkipped RehearsalOutcome = "skipped" // the instance has had this migration already
	RehearsalUntried RehearsalOutcome = "untried" // the migration could not be started, or the instance's node did not answer
)
