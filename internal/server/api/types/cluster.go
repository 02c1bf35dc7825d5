package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// DefaultInvitationTTL is [InvitationRequest.TTL] if that is left out.
const DefaultInvitationTTL = time.Hour

// NodeState says in a word how a node is.
type NodeState string

// The states of a node.
const (
	NodeUp          NodeState = "up"
	NodeDraining    NodeState = "draining"
	NodeUnreachable NodeState = "unreachable" // its lease is valid, but it does not answer this node
	NodeCutOff      NodeState = "cut-off"     // it answers this node, but its lease has lapsed
	NodeDown        NodeState = "down"        // it does not answer, and its lease has lapsed
)

// Node describes a node. Unless the node is up, the figures that it reported may be out of date.
type Node struct {
	Name         string            `json:"name"`
	Self         bool              `json:"self"` // this is the node that answered the call
	Address      string            `json:"address,omitzero"`
	State        NodeState         `json:"state"`
	Draining     bool              `json:"draining"`
	Worker       bool              `json:"worker"` // the node has no key to sign with, and only its own instances' secrets
	Labels       map[string]string `json:"labels,omitempty"`
	Instances    int               `json:"instances"`
	FreeMemory   int64             `json:"free_memory"`
	Revision     int64             `json:"revision"`
	Version      string            `json:"version"`
	Capabilities []string          `json:"capabilities,omitempty"`
}

// Nodes is the cluster as one node sees it.
type Nodes struct {
	Nodes     []Node `json:"nodes"`
	Clustered bool   `json:"clustered"`
	// Trouble says why the answering node accepts no changes, for example because it cannot reach etcd.
	Trouble string `json:"trouble,omitzero"`
}

// InvitationRequest asks for a join token.
type InvitationRequest struct {
	TTL    manifest.Duration `json:"ttl,omitzero"`    // an hour, if left out
	Worker bool              `json:"worker,omitzero"` // the machine joins as a worker, and not as a signing node
}

// Invitation is a join token. It lets one machine join the cluster, which gives it every key unless it joins as a worker.
type Invitation struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
	Worker    bool      `json:"worker"`
}

// Destination is the node that an instance is to move to.
type Destination struct {
	Node name.Node `json:"node"`
}

// Moved is the result of a move, and a line of the stream that answers a drain or a rebalance.
type Moved struct {
	// Instances lists the instance and those that moved with it because they need each
	// other. It is empty if the instance was on that node already.
	Instances []name.Instance `json:"instances"`
	From      string          `json:"from"`
	To        string          `json:"to"`
}
