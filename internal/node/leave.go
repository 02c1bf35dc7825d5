package node

import (
	"context"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/tcp"
)

// leaveTimeout is how long a node that is to be restarted waits for its requests, and then for
// the commands that it has ended. It is short, since new connections queue meanwhile.
const leaveTimeout = 10 * time.Second

// leave ends this process and no app. The next node adopts them, as it would after a crash.
func (r *running) leave(hurry context.Context) error {
	// The supervisor runs on during this, so a request that waits for a wake is served.
	draining, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	r.front.server.EndStreams()
	r.front.server.Shutdown(draining)

	ending, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	if err := r.becomeStill(ending, true); err != nil {
		r.cfg.Log.Warn("the node leaves with work under way", "error", err)
		r.endChores()
	}
	r.connections.HandOver(func(tcp.Waiter) {}) // There is nobody to take them, so they are closed.
	_, _, err := r.freeze()
	r.sockets.CloseSpare()
	shutDownServers(ending, r.admins, r.bearers, r.peers, r.apps)
	return errors.Join(err, r.close())
}
