package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

const (
	// takeOverTimeout is how long a successor may take between getting the state and serving.
	takeOverTimeout = 2 * time.Minute
	// maxLinger is how long ordinary requests may keep the old process alive. Streams are ended sooner.
	maxLinger = time.Hour
	// callLinger is how long the old process leaves idle API connections open, so
	// that a call on its way can be answered and told to close.
	callLinger = time.Second
	workPoll   = 10 * time.Millisecond
	// ownBinary is the path of this process's binary, even after the file has been replaced.
	ownBinary = "/proc/self/exe"
)

var errHung = fmt.Errorf("it took more than %s", human.Duration(takeOverTimeout))

// handOver gives the node to a successor that [running.prepare] returned. It
// returns once this process has finished the work that it had begun.
func (r *running) handOver(ctx, hurry context.Context, successor *upgrade.Successor, u upgradeRequest) error {
	serving := make(chan struct{})
	r.connections.HandOver(func(c tcp.Connection) {
		<-serving
		if successor != nil {
			successor.Pass(c)
		}
	})
	r.data.Scheduler.HandOverTo(upgrade.AskToWait(r.state.WaitRelay()))
	handoff, ticks, err := r.freeze()
	if err != nil {
		r.cfg.Log.Error("the state was not closed cleanly; the new process takes it as after a crash", "error", err)
	}
	successor, err = r.passState(ctx, hurry, successor, handoff)
	r.sockets.CloseSpare()
	closeErr := r.closeEarly(r.state)
	close(serving)
	u.answer(successor, err)
	if successor == nil {
		r.linger(ctx, shutdownLinger)
		return errors.Join(err, r.close())
	}
	if ctx.Err() != nil { // A signal to stop came during the upgrade, and was meant for the node.
		_ = syscall.Kill(successor.PID, syscall.SIGTERM) // The successor may have had the signal too, and be gone.
	}
	r.finishFor(hurry, successor, handoff, ticks)
	return errors.Join(closeErr, r.close())
}

// freeze stops this process from changing the state or acting on launches, and closes the stores. It returns
// what a successor needs in order to carry on, and a channel with the results of the ticks that are still in
// flight.
func (r *running) freeze() (handoff upgrade.HandoffState, ticks <-chan timers.Ended, _ error) {
	close(r.stopping)
	r.sockets.Surrender() // This comes first, or this process could accept the connections that it forwards.
	r.apis.barrier.Redirect()
	handoff.Ticks, ticks = r.timers.HandOver()
	r.endTicks()
	r.endOwning()
	r.launcher.Detach(func() {
		handoff.HandoffState = r.supervisor.HandOver()
		r.sockets.Surrender() // A launch may have opened a listener for a dependency meanwhile.
	})
	r.data.Scheduler.Detach()
	handoff.Stopping = r.launcher.Stopping()
	r.ports.Close()
	r.forget(r.processes, r.apis.removeAppSocket) // Closing these would remove files that the successor needs.

	r.control.Accounting.Flush()
	flushErr := r.journal.Flush(context.Background())
	r.finish()
	return handoff, ticks, errors.Join(flushErr, r.parts.Wait(), r.closeEarly(r.logs, r.store, r.journal))
}

// passState passes the state to the successor, and returns the process that serves from now
// on. If the successor does not start, passState returns an error too. It then starts this
// binary again as the successor, and returns nil if that also fails.
func (r *running) passState(stop, hurry context.Context, successor *upgrade.Successor, handoff upgrade.HandoffState) (*upgrade.Successor, error) {
	ctx, cancel := context.WithTimeoutCause(hurry, takeOverTimeout, errHung)
	defer cancel()
	defer context.AfterFunc(stop, func() { time.AfterFunc(shutdownWaiters, cancel) })()
	failure := successor.HandOff(ctx, &r.sockets, r.state.Lock(), handoff)
	if failure == nil {
		return successor, nil
	}
	failure = fmt.Errorf("torpor %s passed its check, but then did not start: %w", successor.Version, failure)
	for id, state := range handoff.Instances {
		handoff.Instances[id] = state.Doubted()
	}
	r.offer.Failed = successor.Version

	again, cancelAgain := context.WithTimeoutCause(hurry, takeOverTimeout, errHung)
	defer cancelAgain()
	successor, err := upgrade.Start(again, ownBinary, r.offer)
	if err == nil {
		err = successor.HandOff(again, &r.sockets, r.state.Lock(), handoff)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nNor did torpor %s again: %w\nApps are still running, but no node is: start one", failure, r.cfg.Version, err)
	}
	return successor, fmt.Errorf("%w\nThe node is still running, with torpor %s, as process %d", failure, r.cfg.Version, successor.PID)
}

// finishFor completes the requests, stops and ticks that this process had
// begun, and reports on them to the successor.
func (r *running) finishFor(hurry context.Context, successor *upgrade.Successor, handoff upgrade.HandoffState, ticks <-chan timers.Ended) {
	ctx, cancel := context.WithTimeout(hurry, maxLinger)
	defer cancel()
	var following, servers sync.WaitGroup
	following.Go(func() { successor.Follow(r.supervisor.EndStreams) })
	defer following.Wait()
	defer func() { _ = successor.Close() }() // Everything has been reported by now.
	reportUse := func() { successor.ReportUse(r.monitoring.meter.Tally().Take()) }
	defer reportUse()

	lingered := make(chan struct{})
	servers.Go(func() { r.linger(ctx, maxLinger); close(lingered) })
	defer servers.Wait()

	var died <-chan struct{}
	if os.Getenv(notifySocket) != "" { // If the successor dies, systemd starts no new node until this process has exited.
		died = successor.Died()
	}
	told, owed := upgrade.Work{InFlight: handoff.InFlight, Stopping: handoff.Stopping}, len(handoff.Ticks)
	for poll := time.Tick(workPoll); lingered != nil || owed+len(told.InFlight)+len(told.Stopping) > 0 || r.relay.Busy(); {
		select {
		case <-ctx.Done():
			return
		case <-died:
			died = nil
			time.AfterFunc(shutdownLinger, cancel)
		case <-lingered:
			lingered = nil
		case ended := <-ticks:
			successor.ReportTick(ended)
			owed--
		case <-poll:
			reportUse()
			now := upgrade.Work{InFlight: r.supervisor.InFlight(), Stopping: r.launcher.Stopping()}
			if !maps.Equal(now.InFlight, told.InFlight) || !slices.Equal(now.Stopping, told.Stopping) {
				successor.Report(now)
				told = now
			}
		}
	}
}

// linger serves the open connections until they have closed, ctx has ended or the limit has passed.
func (r *running) linger(ctx context.Context, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = r.connections.Close() })() // It never fails.
	var all sync.WaitGroup
	all.Go(func() { r.ingress.server.Shutdown(ctx) })
	all.Go(r.connections.Wait)
	all.Go(func() {
		time.Sleep(callLinger)
		shutDownServers(ctx, r.admins, r.bearers, r.peers, r.apps, r.waits)
	})
	all.Wait()
}
