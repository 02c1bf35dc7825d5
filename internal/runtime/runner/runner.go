// Package runner is the interface between the node and whatever runs an app's code. Packages process
// and docker implement it, and package runnertest has the tests that both must pass.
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

	// Recover returns the launches, running or not, that earlier node processes recorded in this state
	// directory. It removes anything that they made but did not record. Call it once, before Start.
	Recover(ctx context.Context) ([]Launch, error)
}

// Launch is one run of one command, with all its descendants. Its methods are
// safe for concurrent use.
type Launch interface {
	Label() Label

	// Address returns the variables that tell the app where to listen.
	Address() []string

	// Dial connects to the launch's own listener, and never to another program that has
	// taken its address. It returns [ErrBusy] if the backlog is full.
	Dial(ctx context.Context) (net.Conn, error)

	// DialPort is Dial for another TCP port that the app has chosen.
	DialPort(ctx context.Context, port int) (net.Conn, error)

	// Usage measures the whole launch.
	Usage() (Usage, error)

	// Freeze suspends every process of the launch, and Thaw resumes them. Both may be repeated. Stop thaws
	// first, and Freeze does nothing after Stop. Thaw also undoes a Freeze by an earlier node process.
	Freeze() error
	Thaw() error

	// Exited is closed once the launch's first process has ended. Exit then says how.
	Exited() <-chan struct{}
	Exit() Exit

	// Gone reports whether it is proven that no process of the launch is running.
	Gone() (bool, error)

	// CopyOutput emits the output that earlier calls have not emitted. It does not wait for more.
	CopyOutput(emit func(at time.Time, lines []string)) error

	// Stop delivers signal to the app, even through a shell that wraps it. It kills whatever is left after
	// grace, or once ctx ends. It returns nil only when the launch is gone, and may be repeated.
	Stop(ctx context.Context, signal string, grace time.Duration) error

	// Remove deletes every trace of a launch that Stop has ended.
	Remove() error
}

// Surveyor is a [Runner] whose launches share the machine's network, and so can listen where anyone can connect.
type Surveyor interface {
	// PublicListeners returns the TCP addresses other than loopback on which the given
	// instances' launches listen. With no instance given, it covers all. It leaves out
	// launches that the port guard hides from other machines.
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
	// Container, unless nil, makes the launch a container. The fields from Dir to
	// ReadOnly, except Env, are then ignored.
	Container *Container

	Dir  string
	Env  []string // NAME=VALUE; the runner adds the address and TMPDIR
	User *User    // nil for the node's user
	// UserName, unless empty, is the name that the launch sees for User, if the machine supports that.
	UserName string
	// Unconfined lets a launch that runs as the node's user keep all of that user's
	// privileges. Otherwise even root cannot write to a read-only file.
	Unconfined bool
	// Own runs the node's own program with Command as its arguments, even if the program's file has been
	// replaced. The launch has no capabilities. With Landlock, it can open only system libraries, Reads and
	// Writes.
	Own bool

	// Reads and Writes are the paths in the node's state directory that the launch
	// may use. With Landlock, the rest is hidden.
	Reads, Writes []string
	// Alone means that User owns no data but this launch's, so file modes already hide everything that matters.
	Alone bool
	// ReadOnly lists directories that the launch must be unable to write to. Their
	// paths must contain no symbolic link.
	ReadOnly []string

	// Limits are in force before any of the command's code runs, or else Start fails.
	Limits manifest.Limits
	// MayHibernate gives a process a memory account of its own, where the machine allows that. A container always has one.
	MayHibernate bool

	// Reach says who may connect to the launch, and which instances it may connect to.
	Reach Reach
	// Offline gives the launch a network of its own, with nothing but loopback. For a process that takes
	// Linux, and a node that may make a network namespace. Elsewhere the process has the machine's network.
	Offline bool

	Listen manifest.Listen // empty for a launch that takes no connections
	Port   int             // zero lets the runner choose

	// Stdio, unless nil, are the command's standard files. Its output is then not logged.
	Stdio *[3]*os.File
	// Terminal is nil unless Stdio is a terminal.
	Terminal *Terminal
	// KeepExit stores the exit status, for a later node process that adopts the launch.
	KeepExit bool

	// Permit, unless nil, is called after all preparation, just before any of the
	// command's code could run. If it returns an error, so does Start.
	Permit func() error
}

// Usage is what a launch has used.
type Usage struct {
	CPU     time.Duration // since the launch started
	Memory  int64         // in bytes, now
	Swapped int64         // in bytes; what the launch has in swap besides Memory, if that is known
}

// Link is a port on which the node takes a launch's connections to a dependency.
type Link struct {
	Instance name.Instance `json:"instance"`
	Index    int           `json:"index"` // Index selects one of the dependency's TCP ports. It is negative for HTTP.
	Port     int           `json:"port"`
	Host     netip.Addr    `json:"host,omitzero"` // zero for loopback
}

// User is an identity that owns nothing but one app's files.
type User struct{ UID, GID int }

// Label identifies a launch. It is stored with the launch, for the next node process.
type Label struct {
	ID         name.ID          `json:"id"`
	Role       lifecycle.Role   `json:"role"`
	Instance   name.Instance    `json:"instance"`
	InstanceID name.ID          `json:"instance_id,omitzero"`
	Version    rollout.Version  `json:"version,omitzero"`
	Why        lifecycle.Reason `json:"why,omitzero"`
	StartedAt  time.Time        `json:"started_at,omitzero"`

	// Name is the name of a worker, or of a job's schedule. Occurrence is the time
	// that a job is for, in Unix seconds.
	Name        string `json:"name,omitzero"`
	Always      bool   `json:"always,omitzero"`
	Occurrence  int64  `json:"occurrence,omitzero"`
	FirstRunSeq uint64 `json:"attempt,omitzero"` // FirstRunSeq identifies the first run that a migration belongs to.

	Set   name.ID `json:"set,omitzero"` // Set is the ID of the replica set that a server belongs to.
	Links []Link  `json:"links,omitempty"`
}

// Exit describes how a launch's first process ended. The zero value means that this is
// unknown, as it is for an adopted launch without [Spec.KeepExit].
type Exit struct {
	Known  bool
	Status int
	Signal string // set if a signal ended it
	Hint   string // the likely cause and its remedy, if the runner can tell
	// OutOfMemory means that the launch failed after the kernel killed one of its processes for lack of memory.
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
