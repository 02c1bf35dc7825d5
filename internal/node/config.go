package node

import (
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/torpor-host/torpor/internal/bundle"
	"github.com/torpor-host/torpor/internal/journal"
	"github.com/torpor-host/torpor/internal/logs"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/state"
	"github.com/torpor-host/torpor/internal/workspace"
)

// Config holds a node's settings. Begin with [DefaultConfig].
type Config struct {
	State     state.Dir
	HTTP      string // the edge's address
	Domain    name.Host
	AppPath   string
	RunAsSelf bool
	NoCgroups bool

	MaxHeader          int64
	HeaderTimeout      time.Duration
	MaxWaiting         int
	MaxWaitingInstance int
	TimerWakes         int
	BuildTimeout       time.Duration
	Bundle             bundle.Limits
	Logs               logs.Limits
	Events             journal.Limits

	// InPlace, unless nil, makes this a node for one app, which runs where it
	// is and answers on every host name.
	InPlace *workspace.InPlace
	Log     *slog.Logger
}

// DefaultConfig returns every default but the state directory and apps' PATH.
func DefaultConfig() Config {
	return Config{
		HTTP:               "127.0.0.1:8080",
		Domain:             "localhost",
		MaxHeader:          64 << 10,
		HeaderTimeout:      30 * time.Second,
		MaxWaiting:         20_000,
		MaxWaitingInstance: 2048,
		TimerWakes:         2 * runtime.NumCPU(),
		BuildTimeout:       30 * time.Minute,
		Bundle:             bundle.Limits{Bytes: 4 << 30, Files: 500_000},
		Logs:               logs.Limits{Instance: 20 << 20, Node: 2 << 30},
		Events:             journal.Limits{Age: 30 * 24 * time.Hour, Count: 1_000_000},
		Log:                slog.Default(),
	}
}

// isolates reports whether each app gets a user of its own.
func (c Config) isolates() bool { return os.Geteuid() == 0 && !c.RunAsSelf && c.InPlace == nil }
