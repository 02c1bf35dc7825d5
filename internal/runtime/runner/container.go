package runner

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Container is the part of a [Spec] that only a container has.
type Container struct {
	// Launches is how many servers and workers the instance can have. They share the engine's space for output.
	Launches   int
	Image      string // Image is the image's immutable ID.
	Entrypoint manifest.Command
	User       string
	Mounts     []Mount
	Devices    []string
	ShmSize    int64
	Peers      []Peer
	Networks   []Network // none means the node's own, unless Options names another
	IsAlone    bool      // IsAlone says that no other server of the instance runs at the same time.
	Options    manifest.Options
	UDP        []manifest.UDP // the ports that a server publishes
	WorkingDir string         // empty for the image's default
	// PlainAddress passes the address to listen on in HOST and PORT, instead of TORPOR_HOST and TORPOR_PORT.
	PlainAddress bool
}

// Mount makes a path on the machine appear in a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
	// Populate fills an empty source with the image's files at the target, and gives it their owner.
	Populate bool
}

// Peer is a host name in a container.
type Peer struct {
	Name string
	// Instance is the instance whose servers the name resolves to. Zero means the node.
	Instance name.ID
	Network  Network // where that instance's servers are
}

// Enterer is a [Launch] with its own files and network, so a check command must run inside it.
type Enterer interface {
	// Enter is [Run] for a command in the launch's own environment.
	Enter(ctx context.Context, command manifest.Command, emit func(at time.Time, lines []string)) (Exit, error)
}

// Both is a [Runner] that passes each launch to the process runner or the container runner.
type Both struct{ Processes, Containers Runner }

// Start implements [Runner].
func (b Both) Start(ctx context.Context, spec Spec) (Launch, error) {
	if spec.Container != nil {
		return b.Containers.Start(ctx, spec)
	}
	return b.Processes.Start(ctx, spec)
}

// Recover implements [Runner].
func (b Both) Recover(ctx context.Context) ([]Launch, error) {
	processes, err := b.Processes.Recover(ctx)
	if err != nil {
		return nil, err
	}
	containers, err := b.Containers.Recover(ctx)
	return append(processes, containers...), err
}
