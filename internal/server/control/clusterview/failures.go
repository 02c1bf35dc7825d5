package clusterview

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
)

// failuresWanted asks a node on how many of its instances a release has failed.
type failuresWanted struct {
	App     name.App     `json:"app"`
	Release name.Release `json:"release"`
}

// countFailures is the node's [supervisor.FailureCounter]. No node's answer counts for more instances than that node has.
func (g *Gatherer) countFailures(app name.App, release name.Release) (count int) {
	owned := make(map[name.ID]int)
	for _, i := range g.cfg.Catalog.Instances(app) {
		owned[i.Node]++
	}
	// The calls only read, so they have a time limit of their own.
	for _, reply := range g.calls.failures.CallAll(context.Background(), g.cfg.Lookup.EveryNode(), failuresWanted{App: app, Release: release}) {
		if reply.Err == nil {
			count += min(max(reply.Answer, 0), owned[reply.Node])
		}
	}
	return count
}

func (g *Gatherer) failuresHere(_ context.Context, wanted failuresWanted) (int, error) {
	if g.cfg.Catalog.Release(wanted.App, wanted.Release) == nil {
		return 0, nil
	}
	return g.cfg.Supervisor.Failures(wanted.App, wanted.Release), nil
}
