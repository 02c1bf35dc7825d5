// Package manifest reads and validates torpor.toml. It does no I/O.
//
// [Parse] works in four stages. toml.go builds a tree that keeps line numbers, decode.go copies the tree into a
// [Manifest], parse.go fills in the defaults, and validate.go runs the checks. Every error names a key, a line
// and a remedy. A release stores its manifest as JSON, so the TOML is not parsed again.
//
// Read manifest.go first. Most other files have the types and checks for one part of the manifest.
package manifest

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/robots"
	"github.com/torpor-host/torpor/internal/core/schedule"
)

// File is the manifest's name in an app's directory.
const File = "torpor.toml"

// Manifest says how to run an app. Its JSON form is what the catalog stores
// and what `torpor check --json` prints.
type Manifest struct {
	Name         name.App         `toml:"name" json:"name"`
	Command      Command          `toml:"command" json:"command"`
	Build        Command          `toml:"build" json:"build"`
	Image        string           `toml:"image" json:"image,omitempty"`
	Dockerfile   Place            `toml:"dockerfile" json:"dockerfile,omitempty"`
	BuildTarget  string           `toml:"build_target" json:"build_target,omitempty"`
	BuildArgs    []string         `toml:"build_args" json:"build_args,omitempty"`       // NAME=VALUE
	BuildSecrets []string         `toml:"build_secrets" json:"build_secrets,omitempty"` // see [ParseBuildSecret]
	WorkingDir   string           `toml:"working_dir" json:"working_dir,omitempty"`
	PlainEnv     *bool            `toml:"plain_env" json:"plain_env,omitempty"` // see [Manifest.ForcesPlainEnv]
	Entrypoint   Command          `toml:"entrypoint" json:"entrypoint,omitzero"`
	User         string           `toml:"user" json:"user,omitempty"`
	Devices      []string         `toml:"devices" json:"devices,omitempty"`
	ShmSize      Size             `toml:"shm_size" json:"shm_size,omitempty"`
	Container    Options          `toml:"container" json:"container,omitzero"`
	Project      name.App         `toml:"project" json:"project,omitempty"` // see project.go
	Networks     []ProjectNetwork `toml:"networks" json:"networks,omitempty"`
	Restart      Restart          `toml:"restart" json:"restart,omitempty"`
	Files        []ProjectFile    `toml:"files" json:"files,omitempty"` // the paths in a project's [FilesArchive]
	Limits       Limits           `toml:"limits" json:"limits,omitzero"`
	Listen       Listen           `toml:"listen" json:"listen"`
	Protocol     Protocol         `toml:"protocol" json:"protocol"`
	Port         int              `toml:"port" json:"port,omitempty"` // zero: the node chooses
	Public       bool             `toml:"public" json:"public"`
	Network      Network          `toml:"network" json:"network,omitempty"`
	Needs        []Need           `toml:"needs" json:"needs"`
	Database     Database         `toml:"database" json:"database,omitzero"`
	Hosts        []name.Route     `toml:"hosts" json:"hosts"`
	StripPrefix  bool             `toml:"strip_prefix" json:"strip_prefix,omitzero"` // the app sees paths without the path of their route
	Paths        []string         `toml:"paths" json:"paths,omitempty"`              // empty: every path; * matches any text
	InstanceHost string           `toml:"instance_host" json:"instance_host"`
	Env          Env              `toml:"env" json:"env"`
	Sleep        Sleep            `toml:"sleep" json:"sleep"`
	Wake         Wake             `toml:"wake" json:"wake"`
	Ready        Ready            `toml:"ready" json:"ready"`
	Stop         Stop             `toml:"stop" json:"stop"`
	Deploy       Deploy           `toml:"deploy" json:"deploy"`
	Data         Data             `toml:"data" json:"data"`
	Placement    Placement        `toml:"placement" json:"placement,omitzero"`
	Mounts       []Mount          `toml:"mount" json:"mount"`
	Statics      []Static         `toml:"static" json:"static"`
	Redirects    []Redirect       `toml:"redirect" json:"redirect,omitempty"`
	Access       Access           `toml:"access" json:"access,omitzero"`
	Pages        Pages            `toml:"pages" json:"pages,omitzero"`
	TCP          []TCP            `toml:"tcp" json:"tcp"`
	UDP          []UDP            `toml:"udp" json:"udp,omitempty"`
	Scale        Scale            `toml:"scale" json:"scale"`
	Schedules    []Schedule       `toml:"schedule" json:"schedule"`
	Workers      []Worker         `toml:"worker" json:"worker"`
	Handshake    *Handshake       `toml:"handshake" json:"handshake"` // nil for none

	// Explicit lists the settings to which the file gives their default values. The node's defaults do not replace those.
	Explicit []Setting `toml:"-" json:"explicit,omitempty"`
}

// Default returns a manifest with every default and no name or command.
func Default() *Manifest {
	return &Manifest{
		Listen:       ListenPort,
		Protocol:     HTTP,
		Hosts:        []name.Route{},
		InstanceHost: "{instance}.{app}.{domain}",
		Env:          Env{},
		Sleep: Sleep{
			Idle: Duration(15 * time.Minute), Nap: Never, Hibernate: Never, MaxFrozen: Duration(10 * time.Minute),
			Streams: CountStreams, Working: CountWork, Ignore: []Ignore{}, Warm: []schedule.Window{},
		},
		Data:      Data{Keep: []Place{}, Scratch: []Place{}, CopyEvery: Duration(5 * time.Minute), ParkAfter: Never},
		Mounts:    []Mount{},
		Statics:   []Static{},
		Public:    true,
		Needs:     []Need{},
		TCP:       []TCP{},
		Scale:     defaultScale,
		Schedules: []Schedule{},
		Workers:   []Worker{},
		Wake:      Wake{MaxWait: Duration(time.Minute), PageAfter: Duration(2 * time.Second)},
		Ready:     Ready{Check: CheckHTTP, Path: "/", Timeout: Duration(5 * time.Minute)},
		Stop:      Stop{Signal: "TERM", Grace: Duration(20 * time.Second)},
		Deploy: Deploy{
			Swap: SwapAuto, Settle: Duration(10 * time.Second), Drain: Duration(30 * time.Second),
			HoldTimeout: Duration(5 * time.Minute), Concurrency: 1, Snapshot: true, OnFailure: AutoRestore,
		},
	}
}

// HasMain reports whether the app has a main process.
func (m *Manifest) HasMain() bool { return !m.Command.IsZero() || m.IsContainer() }

// Env holds an app's plain environment variables by name.
type Env map[string]string

// Listen says how an app takes connections.
type Listen string

// The ways to listen.
const (
	ListenPort Listen = "port" // the app binds $HOST:$PORT
	ListenUnix Listen = "unix" // the app binds $SOCKET
	ListenFD   Listen = "fd"   // the app inherits a listener, as from systemd
	ListenNone Listen = "none" // the app takes no requests
)

// Protocol is what the edge speaks to an app.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	H2C  Protocol = "h2c"
)

// Sleep says when an instance sleeps.
type Sleep struct {
	Idle       Duration          `toml:"idle" json:"idle"`             // may be Never
	Nap        Duration          `toml:"nap" json:"nap"`               // Never, unless it is set
	Hibernate  Duration          `toml:"hibernate" json:"hibernate"`   // likewise
	MaxFrozen  Duration          `toml:"max_frozen" json:"max_frozen"` // how long a nap or a hibernation lasts before the app's timers get to run
	Streams    Streams           `toml:"streams" json:"streams"`
	Working    Working           `toml:"working" json:"working"`
	Ignore     []Ignore          `toml:"ignore" json:"ignore"`
	IgnoreSets []robots.Set      `toml:"ignore_sets" json:"ignore_sets,omitempty"`
	Warm       []schedule.Window `toml:"warm" json:"warm"`
	// IdleCommand, if there is one, must exit 0 before each sleep.
	IdleCommand Command `toml:"idle_command" json:"idle_command"`
	// NextDue, unless empty, is the path that says when the app next has work.
	NextDue string `toml:"next_due" json:"next_due,omitempty"`
}

// Streams says whether an open WebSocket or event stream keeps an instance awake.
type Streams string

// The values of sleep.streams.
const (
	CountStreams  Streams = "count"
	IgnoreStreams Streams = "ignore"
	KeepStreams   Streams = "keep" // A quiet stream prevents a sleep, but not a nap.
)

// Working says whether use of the CPU or the disk keeps an instance awake.
type Working string

// The values of sleep.working.
const (
	CountWork  Working = "count"
	IgnoreWork Working = "ignore"
)

// Ignore describes requests that neither wake an instance nor keep it awake,
// and the response that they get while it sleeps.
type Ignore struct {
	Path      string `toml:"path" json:"path,omitempty"`             // whole path; * matches any text
	UserAgent string `toml:"user_agent" json:"user_agent,omitempty"` // part of the header, in any case
	Status    int    `toml:"status" json:"status"`
	Body      string `toml:"body" json:"body,omitempty"`
}

// Wake says how requests wait for a sleeping instance.
type Wake struct {
	MaxWait   Duration `toml:"max_wait" json:"max_wait"`
	PageAfter Duration `toml:"page_after" json:"page_after"` // may be Never
}

// Ready says how to tell that a launch can take requests.
type Ready struct {
	Check   Check    `toml:"check" json:"check"`
	Path    string   `toml:"path" json:"path"`
	Command Command  `toml:"command" json:"command"`
	Timeout Duration `toml:"timeout" json:"timeout"`
	// Image says that the image's health check, if it has one, replaces Check.
	Image bool `toml:"image" json:"image,omitzero"`
	// Samples is how many checks in a row must pass. Zero means three on a
	// release's first run and one afterwards.
	Samples int `toml:"samples" json:"samples,omitempty"`
}

// Check is a kind of readiness check. Every kind also requires the app's
// listener to accept a connection, if [Manifest.AwaitsListener].
type Check string

// The readiness checks.
const (
	CheckHTTP       Check = "http"        // a status under 500
	CheckHTTPStrict Check = "http-strict" // 2xx or 3xx
	CheckTCP        Check = "tcp"
	CheckPostgres   Check = "postgres" // the server has finished starting up
	CheckRedis      Check = "redis"    // the server has finished loading
	CheckMariaDB    Check = "mariadb"  // the server greets a client
	CheckRunning    Check = "running"
	CheckCommand    Check = "command" // Ready.Command exits 0

	// These are for a service of a project, and need no listener.
	CheckAuto Check = "auto" // one of its TCP ports answers, or it has gone quiet with none open
	CheckExit Check = "exit" // it has exited with status 0
)

// Stop says how a launch is ended.
type Stop struct {
	Signal string   `toml:"signal" json:"signal"` // upper case, without "SIG"
	Grace  Duration `toml:"grace" json:"grace"`
}
