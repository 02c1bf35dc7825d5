package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
	"github.com/torpor-host/torpor/internal/store/journal"
)

// Command is something that an instance can be told to do.
type Command string

// The commands.
const (
	Wake    Command = "wake"
	Sleep   Command = "sleep"
	Stop    Command = "stop"
	Start   Command = "start"
	Restart Command = "restart"
)

// Import is a list of instances to add.
type Import struct {
	File      string          `json:"file"` // the name that errors give the list
	Rows      []tenantcsv.Row `json:"rows"`
	ReuseData bool            `json:"reuse_data,omitzero"`
}

// Imported is the result of an import.
type Imported struct {
	Added     int `json:"added"`
	Unchanged int `json:"unchanged"` // instances that existed already, with the same settings
}

// InstanceChange changes an instance's settings. A field that is left out stays as it is.
type InstanceChange struct {
	Channel     name.Channel `json:"channel,omitzero"`
	Hosts       []name.Route `json:"hosts,omitzero"` // replaces the instance's custom hosts
	AddHosts    []name.Route `json:"add_hosts,omitzero"`
	RemoveHosts []name.Route `json:"remove_hosts,omitzero"`
	// Env sets the instance's own secrets in the same step, so that it never runs without them.
	Env map[string]string `json:"env,omitzero"`
	// ReuseData gives a new instance the data that was kept from the latest instance of the same name.
	ReuseData bool `json:"reuse_data,omitzero"`
}

// SaveMode says whether a change may make its instance, and whether it may alter one that exists.
type SaveMode int

// The modes.
const (
	ChangeOnly     SaveMode = iota // PATCH
	CreateOrChange                 // PUT
	CreateOnly                     // PUT with If-None-Match: *
)

// Saved is the result of a change to an instance.
type Saved struct {
	Status
	Created bool   `json:"created"`
	Changed bool   `json:"changed"` // false if the instance had these settings already
	Notice  string `json:"notice,omitzero"`
}

// Removed is the result of a removal.
type Removed struct {
	Instances int      `json:"instances"`
	KeptData  []string `json:"kept_data"` // directories or the bucket; at most 20
	Notice    string   `json:"notice,omitzero"`
}

// Timer is one of an instance's timers, with its recent runs.
type Timer struct {
	Name       string            `json:"name"`
	Kind       journal.TimerKind `json:"kind"`
	Spec       *string           `json:"spec"`
	Timezone   *string           `json:"timezone"`
	Path       *string           `json:"path"`
	Command    *string           `json:"command"`
	NextAt     time.Time         `json:"next_at"`
	LastAt     *time.Time        `json:"last_at"`
	LastStatus *int              `json:"last_status"`
	LastMS     *int64            `json:"last_ms"`
	Attempts   int               `json:"attempts"` // deliveries tried so far for the pending occurrence
	KeepsAwake bool              `json:"holds_awake"`
	Runs       []journal.Run     `json:"runs"` // newest first
}

// Timers is an instance's timers, soonest first.
type Timers struct {
	Timers   []Timer  `json:"timers"`
	Warnings []string `json:"warnings"`
}

// ExecLine is a line of the stream that answers an exec: what the command
// writes, byte for byte, and then its exit status as a shell would give it. A line may be empty.
type ExecLine struct {
	Stdout []byte `json:"stdout,omitzero"`
	Stderr []byte `json:"stderr,omitzero"`
	Exit   *int   `json:"exit,omitzero"`
	// Attached says that a command with a terminal has started, and so gets what is typed.
	Attached bool `json:"attached,omitzero"`
}

// LogQuery selects lines of an instance's log.
type LogQuery struct {
	Last   int       // how many of the latest lines to begin with; negative for all
	Follow bool      // go on with new lines
	Since  time.Time // earlier lines are left out
}
