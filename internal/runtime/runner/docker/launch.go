package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// dialTimeout is far longer than a connection over a bridge needs. A dial that
// takes so long has met a full backlog.
const dialTimeout = 250 * time.Millisecond

// launch implements [runner.Launch]. Its record does not change once Start or Recover has returned it.
type launch struct {
	record
	*runner.Freezer
	runner  *Runner
	dir     string
	output  *output
	streams *streams // nil unless the spec has Stdio
	inDoubt bool     // inDoubt means that it is not known whether the container started.

	protected atomic.Bool // protected means that the kernel enforces the launch's [runner.Reach].

	paused  bool // paused means that this node process paused the container, or an earlier one may have. It is guarded by the Freezer.
	exited  chan struct{}
	exit    runner.Exit // set before exited is closed
	gone    atomic.Bool
	keep    atomic.Bool // keep means that the container stopped when asked, and so can be started again for the next wake.
	resized atomic.Bool // resized means that the container's limits have changed, and overrules keep.
}

func (r *Runner) newLaunch(rec record) *launch {
	l := &launch{record: rec, runner: r, dir: r.path(launchesDir, rec.Label.ID.String()), exited: make(chan struct{})}
	l.Freezer = runner.NewFreezer(l, l.dir)
	return l
}

func (l *launch) file(name string) string { return filepath.Join(l.dir, name) }

func (l *launch) Label() runner.Label     { return l.record.Label }
func (l *launch) Address() []string       { return address(l.Port, false) }
func (l *launch) Exited() <-chan struct{} { return l.exited }

func (l *launch) hasExited() bool {
	select {
	case <-l.exited:
		return true
	default:
		return false
	}
}

func (l *launch) Exit() runner.Exit {
	if !l.hasExited() {
		return runner.Exit{}
	}
	return l.exit
}

func (l *launch) Dial(ctx context.Context) (net.Conn, error) { return l.DialPort(ctx, l.Port) }

// DialPort checks again after connecting that the container still runs, because the
// engine gives an ended container's address to the next container.
func (l *launch) DialPort(ctx context.Context, port int) (net.Conn, error) {
	ended := func() bool { return l.hasExited() || l.Leader.hasEnded() }
	if ended() || !l.IP.IsValid() {
		return nil, runner.ErrNotListening
	}
	dialer := net.Dialer{Timeout: dialTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(l.IP, uint16(port)).String())
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil && ended():
		return nil, errors.Join(runner.ErrNotListening, conn.Close())
	case errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EHOSTUNREACH):
		return nil, fmt.Errorf("%w on 0.0.0.0:%d in its container", runner.ErrNotListening, port)
	case failure != nil && failure.Timeout() && ctx.Err() == nil:
		return nil, runner.ErrBusy
	}
	return conn, err
}

func (l *launch) Usage() (runner.Usage, error) {
	ctx, cancel := context.WithTimeout(l.runner.open, quickCall)
	defer cancel()
	result, err := l.runner.engine.ContainerStats(ctx, l.Container.ID, client.ContainerStatsOptions{})
	if err != nil {
		return runner.Usage{}, err
	}
	var stats container.StatsResponse
	err = errors.Join(json.NewDecoder(result.Body).Decode(&stats), result.Body.Close())
	if err == nil && stats.MemoryStats.Usage == 0 {
		err = errors.New("the engine has no figures for the container")
	}
	memory := stats.MemoryStats
	cached := min(max(memory.Stats["inactive_file"], memory.Stats["total_inactive_file"]), memory.Usage)
	used := runner.Usage{CPU: time.Duration(stats.CPUStats.CPUUsage.TotalUsage), Memory: int64(memory.Usage - cached)}
	return used.Charged(l.Account()), err
}

// inspect returns the container's state. A container that is missing counts as
// having ended, with an unknown exit.
func (l *launch) inspect(ctx context.Context) (container.InspectResponse, error) {
	found, err := l.runner.engine.ContainerInspect(ctx, l.Container.ID, client.ContainerInspectOptions{})
	switch c := found.Container; {
	case errdefs.IsNotFound(err):
		return container.InspectResponse{State: new(container.State)}, nil
	case err != nil:
		return c, err
	case c.State == nil || c.Config == nil || c.HostConfig == nil || c.NetworkSettings == nil || c.Config.Labels[OwnerLabel] != l.runner.owner:
		return container.InspectResponse{State: new(container.State)}, nil
	}
	return found.Container, nil
}

// watch copies the container's output until the container has ended or the
// runner is closed. It outlasts any outage of the engine.
func (l *launch) watch() {
	defer close(l.exited)
	ctx := l.runner.open
	following, stopFollowing := context.WithCancel(ctx)
	var follower sync.WaitGroup
	if l.streams == nil {
		follower.Go(func() { l.follow(following) })
	}
	state := l.awaitEnd(ctx)
	stopFollowing()
	follower.Wait()
	if state == nil {
		return
	}
	if l.streams == nil {
		last, cancel := context.WithTimeout(ctx, quickCall)
		defer cancel()
		_ = l.fetch(last, false) // Losing output does not change how the container exited.
	} else {
		l.streams.drain()
	}
	l.exit = exitOf(state)
	l.gone.Store(true)
}

// awaitEnd returns the container's final state, or nil if ctx ends first.
func (l *launch) awaitEnd(ctx context.Context) *container.State {
	for {
		ended := l.runner.engine.ContainerWait(ctx, l.Container.ID, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
		select {
		case <-ended.Result:
		case <-ended.Error: //nolint:errcheck // Either way, only a look at the container is proof.
		}
		if found, err := l.inspect(ctx); err == nil && !found.State.Running {
			return found.State
		}
		if wait.For(ctx, enginePause) != nil {
			return nil
		}
	}
}

func exitOf(state *container.State) runner.Exit {
	return runner.Exit{
		Known: state.Status == container.StateExited, Status: state.ExitCode,
		OutOfMemory: state.OOMKilled && state.ExitCode != 0,
	}
}

func (l *launch) Gone() (bool, error) {
	switch {
	case l.gone.Load():
		return true, nil
	case l.inDoubt || l.Leader.isRunning():
		return false, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), quickCall)
	defer cancel()
	found, err := l.inspect(ctx)
	return err == nil && !found.State.Running, l.runner.explain(err)
}

// Remove deletes the launch's files, and removes its container unless that is kept for the next
// wake. If the engine does not remove the container, the next node process does.
func (l *launch) Remove() (err error) {
	if l.streams != nil {
		l.streams.close()
	}
	if l.Group != "" {
		_ = l.Group.Remove() // The engine has removed the cgroup already, unless it never started the container there.
	}
	err = errors.Join(l.output.close(), os.RemoveAll(l.dir))
	unwanted := l.Container
	if l.keep.Swap(false) && !l.resized.Load() && err == nil {
		unwanted, err = l.runner.exchangeKept(l.record.Label.InstanceID, l.Container)
	}
	return errors.Join(err, l.runner.remove(unwanted.ID))
}
