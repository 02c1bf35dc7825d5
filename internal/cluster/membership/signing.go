package membership

import (
	"context"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// signWhenAllCan gives a catalog that has no signature its first one, once every node is of a version that
// signs its commits. Any sooner, and the others would ignore the commits of a node that does not.
func (c *Cluster) signWhenAllCan(ctx context.Context) {
	for !c.cfg.Catalog.Signed() && wait.For(ctx, reportEvery) == nil {
		_ = c.RequireSigned(ctx) // The commands that need a signature report the error.
	}
}

// RequireSigned signs the catalog if it has no signature yet, or returns why it cannot.
func (c *Cluster) RequireSigned(ctx context.Context) error {
	if c.cfg.Catalog.Signed() {
		return nil
	}
	if lagging := c.namesOf(func(m Member) bool { return !m.Reachable || !m.Report.Signs }); lagging != "" {
		return fault.Conflict.Errorf("the cluster's catalog is not signed until every node runs this version of torpor, so nothing was changed: "+
			"upgrade, start or remove %s", lagging)
	}
	return c.cfg.Store.BeginSigning(ctx)
}

// checkReadyForWorkers returns an error while any node may have a copy of the catalog that has never been
// signed. Such a node would accept what a worker forges. A cluster that has a worker has passed this check.
func (c *Cluster) checkReadyForWorkers(ctx context.Context) error {
	if slices.ContainsFunc(c.cfg.Catalog.Nodes(), func(n *catalog.Node) bool { return n.Worker }) {
		return nil
	}
	if err := c.RequireSigned(ctx); err != nil {
		return err
	}
	if err := c.AwaitAcknowledged(ctx, c.cfg.Catalog.Revision()); err != nil {
		return err
	}
	if lagging := c.namesOf(func(m Member) bool { return !m.Report.Signed }); lagging != "" {
		return fault.Conflict.Errorf("the first worker can join only once every node is known to verify the catalog: start or remove %s", lagging)
	}
	return nil
}

// namesOf lists the members that match, for a message.
func (c *Cluster) namesOf(matches func(Member) bool) string {
	var names []string
	for _, m := range c.Members() {
		if matches(m) {
			names = append(names, string(m.Name))
		}
	}
	return strings.Join(names, ", ")
}
