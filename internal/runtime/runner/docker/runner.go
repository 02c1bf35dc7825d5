// Package docker runs launches as containers, on bridge networks that belong to the node, and pulls or
// builds their images. It publishes no TCP port, because the node dials each container's address directly. A
// node that has never run a container never calls the engine. Read start.go first.
//
// The runner's directory has:
//
//	launches/ID/launch.json   a launch's record, written before the start
//	launches/ID/output        the spool, where output waits to be copied to the log
//	launches/ID/output.since  the time up to which output has been fetched
//	kept/INSTANCE             the stopped container that a sleeping instance will start again
//	addresses/NETWORK         which service has which address on a project's network
package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/logs"
)

// OwnerLabel marks a node's containers and network. Its value begins with the node's id.
const OwnerLabel = "host.torpor.owner"

// InstanceLabel has the name of the instance that a container is for.
const InstanceLabel = "host.torpor.instance"

const (
	// sessionLabel distinguishes this node process's containers from those of earlier processes.
	sessionLabel = "host.torpor.session"

	launchesDir = "launches"
	keptDir     = "kept"

	// slowCall bounds a call that creates or starts something, and quickCall bounds any other call.
	slowCall  = time.Minute
	quickCall = 5 * time.Second
	// enginePause is the pause before a call that must succeed is retried.
	enginePause = 250 * time.Millisecond
)

// Config configures a [Runner].
type Config struct {
	Dir  string // absolute
	Node name.ID
	// Guard, unless nil, protects containers' ports.
	Guard *portguard.Guard
	// LogLimit is the size limit of an instance's log. It also bounds the output
	// that waits in spools. Zero means the default.
	LogLimit int64
}

// Runner implements [runner.Runner] for containers.
type Runner struct {
	engine        *client.Client
	dir           string
	owner         string
	session       string
	bridges       bridges
	hasProjects   atomic.Bool                   // hasProjects means that the engine may have networks of this node's projects.
	guard         *portguard.Guard              // may be nil
	cgroupPattern atomic.Pointer[cgroupPattern] // nil until it is needed
	keeping       sync.Mutex                    // guards the files in keptDir

	logLimit int64

	open  context.Context // ends with Close
	close context.CancelFunc
	work  sync.WaitGroup
}

// Open returns a runner for the engine that $DOCKER_HOST names, or for the default engine.
func Open(cfg Config) (*Runner, error) {
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return nil, fmt.Errorf("the settings for Docker in the environment: %w", err)
	}
	// A copy of a state directory has the original's node id, and must not take its containers.
	sum := sha256.Sum256([]byte(cfg.Dir))
	r := &Runner{engine: engine, dir: cfg.Dir, guard: cfg.Guard, owner: fmt.Sprintf("%s-%x", cfg.Node, sum[:4]), session: name.NewID().String()}
	r.logLimit = cmp.Or(cfg.LogLimit, logs.DefaultInstanceLimit)
	r.bridges = bridges{lock: make(chan struct{}, 1), gateways: make(map[string]netip.Addr)}
	r.open, r.close = context.WithCancel(context.Background())
	return r, nil
}

// EngineVersion returns the version of the engine that a runner would use.
func EngineVersion(ctx context.Context) (string, error) {
	r, err := Open(Config{})
	if err != nil {
		return "", err
	}
	r.close()
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	version, err := r.engine.ServerVersion(ctx, client.ServerVersionOptions{})
	return version.Version, errors.Join(r.explain(err), r.engine.Close())
}

// Close leaves any containers for the next node process. If there are none, it removes the network.
func (r *Runner) Close() error {
	r.close()
	r.work.Wait()
	if r.hasProjects.Load() {
		r.sweepNetworks()
	}
	launches, _ := os.ReadDir(r.path(launchesDir)) // A missing directory counts as empty.
	if kept, _ := os.ReadDir(r.path(keptDir)); r.wasUsed() && len(launches)+len(kept) == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), quickCall)
		defer cancel()
		// If the network stays, the next node process uses it.
		_, _ = r.engine.NetworkRemove(ctx, r.networkName(runner.Network{}), client.NetworkRemoveOptions{})
	}
	return r.engine.Close()
}

func (r *Runner) path(elem ...string) string { return filepath.Join(r.dir, filepath.Join(elem...)) }

func (r *Runner) wasUsed() bool {
	_, err := os.Lstat(r.path(launchesDir))
	return err == nil
}

// explain replaces the error from an unreachable or silent engine with one that says what to do.
func (r *Runner) explain(err error) error {
	switch {
	case client.IsErrConnectionFailed(err) || errors.Is(err, os.ErrPermission):
		return fault.Failed.Errorf("the Docker engine cannot be reached at %s: start it, let the node's user use it, "+
			"or name another in the node's DOCKER_HOST", r.engine.DaemonHost())
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Failed.Errorf("the Docker engine at %s did not answer in time", r.engine.DaemonHost())
	}
	return err
}
