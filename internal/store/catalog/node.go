package catalog

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Node is a member of a cluster. A standalone node has no such record.
type Node struct {
	ID      name.ID           `json:"id"`
	Name    name.Node         `json:"name"`
	Address string            `json:"address"` // where its peers reach it
	Key     []byte            `json:"key"`     // the Ed25519 public key by which its peers know it
	Labels  map[string]string `json:"labels,omitempty"`
	// Draining keeps new instances from being placed on the node.
	Draining bool `json:"draining,omitzero"`
	// Worker says that the node has no key to sign with, and is trusted with its own instances only.
	Worker bool `json:"worker,omitzero"`
}

// Invitation lets one node join.
type Invitation struct {
	ID      name.ID   `json:"id"`
	Hash    []byte    `json:"hash"` // of its secret
	Expires time.Time `json:"expires"`
	Worker  bool      `json:"worker,omitzero"` // the node will be a worker
}

// PutNode adds or replaces a node.
func (tx *Tx) PutNode(n *Node) { tx.putSigned(kindNode+"/"+n.ID.String(), n) }

// DeleteNode removes a node.
func (tx *Tx) DeleteNode(id name.ID) { tx.delete(kindNode + "/" + id.String()) }

// PutInvitation adds an invitation.
func (tx *Tx) PutInvitation(i *Invitation) { tx.putSigned(kindInvitation+"/"+i.ID.String(), i) }

// DeleteInvitation removes an invitation.
func (tx *Tx) DeleteInvitation(id name.ID) { tx.delete(kindInvitation + "/" + id.String()) }

// Node returns a node, or nil if there is none with that id.
func (c *Catalog) Node(id name.ID) *Node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.nodes[id]
}

// IsWorker reports whether a node is a member of the cluster, and a worker.
func (c *Catalog) IsWorker(id name.ID) bool {
	node := c.Node(id)
	return node != nil && node.Worker
}

// IsSigningNode reports whether a node is a member of the cluster, and not a worker.
func (c *Catalog) IsSigningNode(id name.ID) bool {
	node := c.Node(id)
	return node != nil && !node.Worker
}

// Nodes returns the nodes, by name.
func (c *Catalog) Nodes() []*Node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.SortedFunc(maps.Values(c.nodes), func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
}

// Invitations returns the invitations in no particular order.
func (c *Catalog) Invitations() []*Invitation {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.invitations))
}

// applyByID mirrors a signed record that belongs to no app.
func applyByID[V any](c *Catalog, records map[name.ID]*V, kind, key string, w Write) error {
	id, err := name.ParseID(key)
	if value, trusted := c.trust.open(kind, w); trusted && err == nil {
		return mirror(records, id, value, new(V))
	}
	return err
}
