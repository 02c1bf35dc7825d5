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

// leaveTimeout is how long a node that is about to restart waits for visitors' requests, and then again for
// the API calls that it has cancelled. It is short, because new connections queue meanwhile.
const leaveTimeout = 10 * time.Second

// leave ends this process for a restart, and leaves the apps running. The next
// process adopts them, as it would after an upgrade.
func (r *running) leave(hurry context.Context) error {
	// The supervisor keeps running meanwhile, so a request that waits for a wake is still served.
	draining, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	r.ingress.server.EndStreams()
	r.ingress.server.Shutdown(draining)

	ending, cancel := context.WithTimeout(hurry, leaveTimeout)
	defer cancel()
	busy := r.quiesce(ending, true)
	if busy != nil {
		r.cfg.Log.Warn("the node is exiting while API calls are still in progress", "error", busy)
		r.endBackgroundTasks()
	}
	r.connections.HandOver(func(tcp.Connection) {}) // No successor can take the connections, so they are closed.
	handoff, _, err := r.freeze()
	if err == nil { // After an error the journal may lack facts that the handoff state relies on.
		r.saveHandoff(handoff.Instances, busy != nil)
	}
	r.sockets.CloseSpare()
	shutDownServers(ending, r.admins, r.bearers, r.peers, r.apps, r.waits)
	return errors.Join(err, r.close())
}

// saveHandoff writes to a file what an upgrade would pass to the successor. busy means that an API call may
// still be changing an instance's data, so the next process must not rely on the state of any data.
func (n *Node) saveHandoff(states map[name.ID]lifecycle.HandoffState, busy bool) {
	for id, handoff := range states {
		if busy {
			handoff = handoff.Doubted()
		}
		handoff.Restart = true
		states[id] = handoff
	}
	content, err := json.Marshal(states)
	if err == nil {
		err = n.state.SaveHandoff(content)
	}
	if err != nil {
		n.cfg.Log.Warn("the next node will take this restart for a crash", "error", err)
	}
}

// takeHandoff reads the file that saveHandoff wrote, if there is one. The supervisor uses it
// only for instances that this node still owns. A reboot in between does no harm: the file is
// about data and users' commands, and launches are looked for anew.
func (n *Node) takeHandoff(context.Context) error {
	content, err := n.state.TakeHandoff()
	var states map[name.ID]lifecycle.HandoffState
	if err == nil && json.Unmarshal(content, &states) == nil {
		n.handoff = states
	}
	return err
}
