package runner

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// Container is the part of a [Spec] that only a container has.
type Container struct {
	// Launches is how many servers and workers its instance can have, which share the engine's room for their output.
	Launches   int
	Image      string // its immutable id
	Entrypoint manifest.Command
	User       string
	Mounts     []Mount
	Devices    []string
	ShmSize    int64
	Peers      []Peer
	WorkingDir string // empty for the image's
	// PlainAddress tells it where to listen by HOST and PORT, and not by TORPOR_HOST and TORPOR_PORT.
	PlainAddress bool
}

// Mount brings a path of the machine's into a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
	// Populate gives an empty source what the image has at the target, with its owner.
	Populate bool
}

// Peer is a host name in a container.
type Peer struct {
	Name string
	// Instance is that whose servers the name stands for, or zero for the node.
	Instance name.ID
}

// Enterer is a [Launch] with files and a network of its own, so that a check must run inside it.
type Enterer interface {
	// Enter is [Run] for a command in the launch's own environment.
	Enter(ctx context.Context, command manifest.Command, emit func(at time.Time, lines []string)) (Exit, error)
}

// Both is a [Runner] that gives each launch to the one for its kind.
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
