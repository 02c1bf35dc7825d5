package node

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/depot"
	"github.com/torpor-host/torpor/internal/static"
)

// staticPatience is how long a request for a file waits for its release to be fetched.
const staticPatience = 30 * time.Second

func (n *Node) openDepot(context.Context) error {
	if n.cluster == nil {
		return nil
	}
	n.depot = depot.New(depot.Config{
		Node: n.state.Node, Bucket: n.bucket, Keys: n.state.Keys, Catalog: n.catalog, Trouble: n.membership.store.Trouble,
		Workspace: n.workspace, Images: n.containers, Log: n.cfg.Log,
	})
	return n.keep(n.depot, nil)
}

func (n *Node) newStatic() *static.Server {
	server := static.New(n.workspace)
	warning := rate.Sometimes{Interval: time.Minute}
	server.Fetch = func(r *catalog.Release) error {
		ctx, cancel := context.WithTimeout(context.Background(), staticPatience)
		defer cancel()
		n.depot.Doubt(r)
		err := n.depot.FetchFiles(ctx, r)
		if err != nil {
			warning.Do(func() { n.cfg.Log.Warn("static files cannot be served", "app", r.App, "error", err) })
		}
		return err
	}
	return server
}
