// Package runner is the interface between the node and whatever runs an app's
// code. Package runnertest holds every implementation to it.
package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
)

// Runner starts launches, which outlive the node's process.
type Runner interface {
	// Start records a launch and then spawns it. After an error, nothing of
	// the launch is left.
	Start(ctx context.Context, spec Spec) (Launch, error)

	// Recover returns the launches that earlier nodes on this state recorded,
	// running or not, and collects whatever they made without a record. Call
	// it once, before Start.
	Recover(ctx context.Context) ([]Launch, error)
}

// Launch is one run of one command, with all its descendants. Its methods are
// safe for concurrent use.
type Launch interface {
	Label() Label

	// Address returns the variables that tell the app where to listen.
	Address() []string

	// Dial connects to the launch's own listener, and never to another that
	// holds its address. It returns [ErrBusy] if the backlog is full.
	Dial(ctx context.Context) (net.Conn, error)

	// Exited is closed once the launch's first process has ended. Exit then says how.
	Exited() <-chan struct{}
	Exit() Exit

	// Gone reports whether nothing of the launch is running, by proof.
	Gone() (bool, error)

	// CopyOutput emits the output that no earlier call has, without waiting for more.
	CopyOutput(emit func(at time.Time, lines []string)) error

	// Stop sees that signal reaches the app, whatever wraps it, and kills what is left after grace
	// or once ctx ends. It returns nil only when the launch is gone, and may
	// be repeated.
	Stop(ctx context.Context, signal string, grace time.Duration) error

	// Remove deletes every trace of a launch that Stop has ended.
	Remove() error
}

// The errors of [Launch.Dial].
var (
	ErrNotListening = errors.New("nothing is listening")
	ErrBusy         = errors.New("the listener's backlog is full")
)

// Spec says what to run.
type Spec struct {
	Label   Label
	Command manifest.Command
	Dir     string
	Env     []string // NAME=VALUE; the runner adds the address and TMPDIR
	User    *User    // nil for the node's own
	// Unconfined leaves a launch under the node's user all of that user's
	// powers. Otherwise even root cannot write to a read-only file.
	Unconfined bool

	Listen manifest.Listen // empty for a launch that takes no connections
	Port   int             // zero lets the runner choose

	// Stdio, unless nil, are the command's standard files, in place of its output being kept.
	Stdio *[3]*os.File
	// KeepExit lets a successor that adopts the launch learn how it exited.
	KeepExit bool
}

// User is an identity that owns nothing but one app's files.
type User struct{ UID, GID int }

// Label says what a launch is. It is stored with the launch, for a successor.
type Label struct {
	ID         name.ID           `json:"id"`
	Role       lifecycle.Role    `json:"role"`
	Instance   name.Instance     `json:"instance"`
	InstanceID name.ID           `json:"instance_id,omitzero"`
	Version    lifecycle.Version `json:"version,omitzero"`
	Why        lifecycle.Reason  `json:"why,omitzero"`
	StartedAt  time.Time         `json:"started_at,omitzero"`

	// Name is a worker's, or a job's schedule's. A job is for one Occurrence, in Unix seconds.
	Name       string `json:"name,omitzero"`
	Always     bool   `json:"always,omitzero"`
	Occurrence int64  `json:"occurrence,omitzero"`
}

// Exit is how a launch's first process ended. The zero value is unknown, as it
// is for a launch that was adopted, unless [Spec.KeepExit].
type Exit struct {
	Known  bool
	Status int
	Signal string // set if a signal ended it
	Hint   string // the likely cause and its remedy, if the runner can tell
}

// OK reports whether the process exited with status 0.
func (e Exit) OK() bool { return e.Known && e.Status == 0 && e.Signal == "" }

// String completes the sentence "the process ...".
func (e Exit) String() string {
	switch {
	case !e.Known:
		return "exited"
	case e.Signal != "":
		return "was killed by " + e.Signal
	case e.Hint != "":
		return fmt.Sprintf("exited with status %d (%s)", e.Status, e.Hint)
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}
