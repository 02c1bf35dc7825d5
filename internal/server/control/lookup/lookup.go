// Package lookup answers the questions that every part of control asks: which instance a name
// means, which node owns it, and what follows or needs what. It changes nothing.
package lookup

import (
	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Config holds what a [Finder] works with.
type Config struct {
	Node      string // the node's name if it stands alone
	Catalog   *catalog.Catalog
	Cluster   *membership.Cluster // nil on a node that stands alone
	Ownership *ownership.Service  // nil on a node that stands alone
	Peers     *rpc.Network
}

// Finder looks things up in the catalog, and knows which node this is.
type Finder struct {
	cfg Config
}

// New returns a Finder.
func New(cfg Config) *Finder { return &Finder{cfg: cfg} }
