package node

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/torpor-host/torpor/internal/data/recovery"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/ingress/static"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// staticTimeout is how long a request for a static file waits for its release to be fetched.
const staticTimeout = 30 * time.Second

func (n *Node) openReleaseCache(context.Context) error {
	cfg := releasecache.Config{
		Bucket: n.bucket, Vault: recovery.ReleasesVault(n.state.Recovery().Releases), Catalog: n.catalog,
		Workspace: n.workspace, Images: n.containers, Log: n.cfg.Log,
	}
	switch n.recovering.mode {
	case types.RecoveryOff:
		return nil
	case types.RecoveryOn:
		cfg.CatchUp = func(context.Context) error { return n.recovering.uploader.Doubt() }
	case types.RecoveryDrill:
		cfg.CatchUp = func(context.Context) error { return nil }
	case types.RecoveryCluster:
		cfg.Node = n.state.Node
		cfg.Vault = n.state.Keys.Vault("releases")
		cfg.CatchUp = n.membership.store.CatchUp
		if n.state.Keys.IsWorker() {
			cfg.Ask = n.askForRelease
		}
	}
	n.releaseCache = releasecache.New(cfg)
	return n.keep(n.releaseCache, nil)
}

func (n *Node) askForRelease(ctx context.Context, o releasecache.Object) ([]byte, error) {
	if err := n.awaitWired(ctx); err != nil {
		return nil, err
	}
	return n.control.Workers.ReleaseObject(ctx, o)
}

func (n *Node) newStatic() *static.Server {
	server := static.New(n.workspace)
	warning := rate.Sometimes{Interval: time.Minute}
	server.Fetch = func(r *catalog.Release) error {
		ctx, cancel := context.WithTimeout(context.Background(), staticTimeout)
		defer cancel()
		n.releaseCache.MarkForRecheck(r)
		err := n.releaseCache.FetchFiles(ctx, r)
		if err != nil {
			warning.Do(func() { n.cfg.Log.Warn("static files cannot be served", "app", r.App, "error", err) })
		}
		return err
	}
	return server
}
