// Package runner is the interface between the node and whatever runs an app's
// code. Package runnertest holds every implementation to it.
package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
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

	// DialPort is Dial for another TCP port that the app has chosen.
	DialPort(ctx context.Context, port int) (net.Conn, error)

	// Usage measures the whole launch.
	Usage() (Usage, error)

	// Freeze halts every process where it is, and Thaw undoes that. Both may be repeated. Stop thaws
	// first, and afterwards Freeze does nothing. A successor's Thaw undoes its predecessor's Freeze.
	Freeze() error
	Thaw() error

	// PageOut asks the kernel to swap out what it can of the launch's memory.
	PageOut(context.Context) error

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

// Surveyor is a [Runner] whose launches share the machine's network, and so can listen where anyone can connect.
type Surveyor interface {
	// PublicListeners returns the TCP addresses other than loopback that the launches
	// of the given instances listen on, or those of all if none is given. It leaves out
	// launches that the kernel keeps other machines from.
	PublicListeners(instances ...name.ID) (map[name.ID][]netip.AddrPort, error)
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
	// Container, unless nil, makes it a container, which takes the place of all from Dir to ReadOnly but Env.
	Container *Container

	Dir  string
	Env  []string // NAME=VALUE; the runner adds the address and TMPDIR
	User *User    // nil for the node's own
	// UserName, unless empty, is the name that the launch finds for User, where the machine can see to that.
	UserName string
	// Unconfined leaves a launch under the node's user all of that user's
	// powers. Otherwise even root cannot write to a read-only file.
	Unconfined bool
	// Own runs the node's own program, whatever has become of its file, with Command as its arguments.
	// It has none of root's powers and, where the machine can see to it, no file but libraries, Reads and Writes.
	Own bool

	// Reads and Writes are what it may use of the node's state, where the machine can hide the rest.
	Reads, Writes []string
	// Alone says that User has no data but this launch's, so that modes already hide what matters.
	Alone bool
	// ReadOnly lists directories, with no link in their paths, that it must be unable to write to.
	ReadOnly []string

	// Limits are in force before any of the command's code runs, or else Start fails.
	Limits manifest.Limits

	// Reach says who may connect to it, and to which other launches it may connect.
	Reach Reach

	Listen manifest.Listen // empty for a launch that takes no connections
	Port   int             // zero lets the runner choose

	// Stdio, unless nil, are the command's standard files, in place of its output being kept.
	Stdio *[3]*os.File
	// KeepExit lets a successor that adopts the launch learn how it exited.
	KeepExit bool

	// Permit, unless nil, is called after all preparation, just before any of the
	// command's code could run. If it returns an error, so does Start.
	Permit func() error
}

// Usage is what a launch has used.
type Usage struct {
	CPU    time.Duration // since it started
	Memory int64         // in bytes, now
}

// Link is a port on which the node takes a launch's connections to a dependency.
type Link struct {
	Instance name.Instance `json:"instance"`
	Index    int           `json:"index"` // among that one's TCP ports; negative for HTTP
	Port     int           `json:"port"`
	Host     netip.Addr    `json:"host,omitzero"` // if it is not loopback
}

// User is an identity that owns nothing but one app's files.
type User struct{ UID, GID int }

// Label says what a launch is. It is stored with the launch, for a successor.
type Label struct {
	ID         name.ID          `json:"id"`
	Role       lifecycle.Role   `json:"role"`
	Instance   name.Instance    `json:"instance"`
	InstanceID name.ID          `json:"instance_id,omitzero"`
	Version    rollout.Version  `json:"version,omitzero"`
	Why        lifecycle.Reason `json:"why,omitzero"`
	StartedAt  time.Time        `json:"started_at,omitzero"`

	// Name is a worker's, or a job's schedule's. A job is for one Occurrence, in Unix seconds.
	Name        string `json:"name,omitzero"`
	Always      bool   `json:"always,omitzero"`
	Occurrence  int64  `json:"occurrence,omitzero"`
	FirstRunSeq uint64 `json:"attempt,omitzero"` // that a migration belongs to

	Set   name.ID `json:"set,omitzero"` // the server that it is a replica of
	Links []Link  `json:"links,omitempty"`
}

// Exit is how a launch's first process ended. The zero value is unknown, as it
// is for a launch that was adopted, unless [Spec.KeepExit].
type Exit struct {
	Known  bool
	Status int
	Signal string // set if a signal ended it
	Hint   string // the likely cause and its remedy, if the runner can tell
	// OutOfMemory says that it failed after the kernel had killed one of the launch's processes for memory.
	OutOfMemory bool
}

// OK reports whether the process exited with status 0.
func (e Exit) OK() bool { return e.Known && e.Status == 0 && e.Signal == "" }

// String completes the sentence "the process ...".
func (e Exit) String() string {
	switch {
	case e.OutOfMemory:
		return "was killed for running out of memory (raise limits.memory, or have it use less)"
	case !e.Known:
		return "exited"
	case e.Signal != "":
		return "was killed by " + e.Signal
	case e.Hint != "":
		return fmt.Sprintf("exited with status %d (%s)", e.Status, e.Hint)
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}
