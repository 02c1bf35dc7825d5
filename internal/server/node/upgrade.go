package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/upgrade"
)

// DefaultUpgradeTimeout is used if [types.Upgrade.Timeout] is left out.
const DefaultUpgradeTimeout = 5 * time.Minute

// upgradeRequest passes an upgrade from the API's handler to [Node.Run].
type upgradeRequest struct {
	types.Upgrade
	ctx    context.Context
	by     auth.Caller
	answer func(*upgrade.Successor, error)
}

// Upgrade implements [api.Node]. Once the new process has passed its check and no
// call is in progress, the upgrade continues even if ctx ends.
func (n *Node) Upgrade(ctx context.Context, by auth.Caller, asked types.Upgrade) (upgraded types.Upgraded, err error) {
	switch {
	case asked.Timeout < 0 || asked.Timeout == manifest.Never:
		return upgraded, fault.Invalid.Errorf("the timeout is %s: give a length of time, such as 5m", asked.Timeout)
	case n.cfg.InPlace != nil:
		return upgraded, fault.Conflict.Errorf("`torpor try` cannot be upgraded")
	case os.Getpid() == 1:
		return upgraded, fault.Conflict.Errorf("the node is process 1, whose end would take its successor and every app along: restart it instead")
	case !n.upgrading.TryLock():
		return upgraded, fault.Conflict.Errorf("another upgrade is under way")
	}
	defer n.upgrading.Unlock()
	answered := make(chan struct{})
	u := upgradeRequest{Upgrade: asked, ctx: ctx, by: by, answer: func(successor *upgrade.Successor, failure error) {
		if err = failure; err == nil {
			upgraded = types.Upgraded{From: n.cfg.Version, Version: successor.Version, PID: successor.PID}
		}
		close(answered)
	}}
	select {
	case n.upgrades <- u:
		<-answered
		return upgraded, err
	case <-n.stopping:
		return upgraded, fault.Conflict.Errorf("the node is shutting down or handing over")
	}
}

// prepare starts a successor and waits for it to check itself. It returns with API calls paused
// and background tasks ended. After an error the node is as it was before.
func (r *running) prepare(u upgradeRequest) (*upgrade.Successor, error) {
	timeout := cmp.Or(u.Timeout.Std(), DefaultUpgradeTimeout)
	ctx, cancel := context.WithTimeoutCause(u.ctx, timeout, fmt.Errorf("it took more than %s", human.Duration(timeout)))
	defer cancel()
	defer context.AfterFunc(r.failed, cancel)()

	r.offer = upgrade.Offer{
		Binary: r.cfg.Binary, State: string(r.cfg.State), Sockets: r.sockets.Keys(), Passed: r.cfg.passed,
		By: u.by.Name, Version: r.cfg.Version, Config: r.cfg.Text,
	}
	successor, err := upgrade.Start(ctx, r.cfg.Binary, r.offer)
	if err == nil {
		if err = r.quiesce(ctx, u.Force); err != nil {
			successor.Abort()
		}
	}
	if err != nil {
		return nil, fault.Conflict.Errorf("%w\nThe node is still running, with torpor %s", err, r.cfg.Version)
	}
	return successor, nil
}

// quiesce ends or waits for everything that changes the state, except the supervisor.
func (r *running) quiesce(ctx context.Context, force bool) (err error) {
	select {
	case <-r.tidied:
	case <-ctx.Done():
		return fmt.Errorf("the node has not finished starting: %w", context.Cause(ctx))
	}
	r.endBackgroundTasks()
	if err = r.apis.barrier.Pause(ctx, force); err != nil {
		err = fmt.Errorf("%w: wait for it, or end it with `torpor upgrade --force`", err)
	} else if err = errors.Join(r.journal.Flush(ctx), r.sockets.Duplicate()); err != nil {
		r.sockets.CloseSpare()
		r.apis.barrier.Resume()
	}
	if err != nil {
		r.startBackgroundTasks()
	}
	return err
}
