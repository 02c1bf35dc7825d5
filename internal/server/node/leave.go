package node

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
)

// leaveTimeout is how long a node that is to be restarted waits for its requests, and then for
// the commands that it has ended. It is short, since new connections queue meanwhile.
const leaveTimeout = 10 * time.Second

// leave ends this process and no app. The next node adopts them, as it would after an upgrade.
func (r *running) leave(hurry context.Context) error {
	// The supervisor runs on during this, so a request that waits for a wake is served.
	draining, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	r.front.server.EndStreams()
	r.front.server.Shutdown(draining)

	ending, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	busy := r.becomeStill(ending, true)
	if busy != nil {
		r.cfg.Log.Warn("the node leaves with work under way", "error", busy)
		r.endChores()
	}
	r.connections.HandOver(func(tcp.Waiter) {}) // There is nobody to take them, so they are closed.
	handoff, _, err := r.freeze()
	if err == nil { // Otherwise the journal may lack what the estate builds on.
		r.saveHandoff(handoff.Instances, busy != nil)
	}
	r.sockets.CloseSpare()
	shutDownServers(ending, r.admins, r.bearers, r.peers, r.apps)
	return errors.Join(err, r.close())
}

// saveHandoff leaves the next node what an upgrade would pass to it. busy says that a
// command may still be changing an instance's data, so that nothing can be promised about that.
func (n *Node) saveHandoff(bequests map[name.ID]lifecycle.HandoffState, busy bool) {
	for id, handoff := range bequests {
		if busy {
			handoff = handoff.Doubted()
		}
		handoff.Restart = true
		bequests[id] = handoff
	}
	content, err := json.Marshal(bequests)
	if err == nil {
		err = n.state.SaveHandoff(content)
	}
	if err != nil {
		n.cfg.Log.Warn("the next node will take this restart for a crash", "error", err)
	}
}

// takeHandoff reads what saveHandoff left, if anything. The supervisor uses it only for instances that this
// node still holds. A reboot in between does no harm: it is about data and orders, and launches are looked for anew.
func (n *Node) takeHandoff(context.Context) error {
	content, err := n.state.TakeHandoff()
	var bequests map[name.ID]lifecycle.HandoffState
	if err == nil && json.Unmarshal(content, &bequests) == nil {
		n.handoff = bequests
	}
	return err
}
