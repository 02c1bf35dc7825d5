package node

import (
	"log/slog"
	"runtime"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// Config holds a node's settings. Begin with [DefaultConfig].
type Config struct {
	State statedir.Dir
	EdgeConfig
	RuntimeConfig
	ClusterConfig
	API string // the API's TCP address, or [NoAPI]
	// Bucket is a directory or an s3:// URL. If it is empty, a directory in State is used.
	Bucket  string
	Webhook WebhookConfig
	// InitialSettings are the node's defaults for apps, if its catalog is new.
	InitialSettings manifest.Layer

	MaxWaiting         int
	MaxWaitingInstance int
	TimerWakes         int
	MaxStarts          int
	MemoryBudget       int64 // zero for no budget
	BuildTimeout       time.Duration
	KeepReleases       int
	Bundle             bundle.Limits
	Logs               logs.Limits
	Events             journal.Limits

	// InPlace, unless nil, makes this a node for `torpor try`. It has one app, which
	// runs in its source directory and answers on every host name.
	InPlace *workspace.InPlace
	Log     *slog.Logger

	DeployPush PushDeployer // nil on a node that takes no calls with tokens

	Version string
	Text    string // the text of the config file that the settings came from
	Binary  string // the path at which an upgrade finds the new binary
	// Predecessor, unless nil, is the process that this one is to take over from.
	Predecessor *upgrade.Predecessor
}

// DefaultConfig returns the default settings, except for the state directory and apps' PATH.
func DefaultConfig() Config {
	return Config{
		EdgeConfig:         defaultEdge(),
		ClusterConfig:      ClusterConfig{Lease: defaultLease, Identity: Identity{Peer: DefaultPeer}},
		API:                DefaultAPI,
		MaxWaiting:         20_000,
		MaxWaitingInstance: 2048,
		TimerWakes:         2 * runtime.NumCPU(),
		MaxStarts:          max(8, 4*runtime.NumCPU()),
		BuildTimeout:       30 * time.Minute,
		KeepReleases:       10,
		Bundle:             bundle.Limits{Bytes: 4 << 30, Files: 500_000},
		Logs:               logs.Limits{Instance: 20 << 20, Node: 2 << 30},
		Events:             journal.Limits{Age: 30 * 24 * time.Hour, Count: 1_000_000},
		Log:                slog.Default(),
	}
}
