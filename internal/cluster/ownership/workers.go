package ownership

import (
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/placement"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// successorsOf returns the nodes that may take over from a lost node. Workers are left out while the lost
// node still answers: a worker can end any node's lease in etcd, and must not get its instances that way.
func (s *Service) successorsOf(lost name.ID) placement.Nodes {
	answers := slices.ContainsFunc(s.cfg.Cluster.Members(), func(m membership.Member) bool { return m.ID == lost && m.Reachable })
	return slices.DeleteFunc(s.Nodes(), func(n placement.Node) bool { return n.ID == lost || answers && s.cfg.Catalog.IsWorker(n.ID) })
}

// isOnlySigningNode reports whether a node has peers, and all of them are workers. Then nobody could decide its failover.
func (s *Service) isOnlySigningNode(id name.ID) bool {
	nodes := s.cfg.Catalog.Nodes()
	return len(nodes) > 1 && !slices.ContainsFunc(nodes, func(n *catalog.Node) bool { return n.ID != id && !n.Worker })
}
