package ownership

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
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

func (s *Service) hasWorkers() bool {
	return slices.ContainsFunc(s.cfg.Catalog.Nodes(), func(n *catalog.Node) bool { return n.Worker })
}

// signRecord returns the text of a transfer record with a MAC on a line after it. The key is the instance's
// token, which a worker has only if it has owned the instance. Records are signed in every cluster, so that
// all are by the time that a worker joins. From then on, a record with no signature counts as none.
func (s *Service) signRecord(i *catalog.Instance, text []byte) ([]byte, error) {
	if s.cfg.Token == nil {
		return text, nil
	}
	mac := hmac.New(sha256.New, []byte("torpor transfer record "+s.cfg.Token(i.Name, i.ID)))
	// A worker that has lost the instance has just got a wrong token, and would take the new owner's record for a forgery.
	if self := s.cfg.Cluster.Self(); s.cfg.Catalog.IsWorker(self) && (i.Node != self || s.isOutdated(catalog.Resolved{Instance: i})) {
		return nil, errSuperseded
	}
	mac.Write(text)
	return hex.AppendEncode(slices.Concat(text, []byte("\n")), mac.Sum(nil)), nil
}
