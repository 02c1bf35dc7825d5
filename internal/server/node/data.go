package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

// checkBucket checks the form of --bucket. It does not check the credentials, because the
// service will have a different environment from the user who installs it.
func (c Config) checkBucket() error {
	if s3.IsAddress(c.Bucket) {
		if err := s3.CheckAddress(c.Bucket); err != nil {
			return fault.Invalid.Errorf("--bucket: %w", err)
		}
	} else if info, err := os.Stat(c.Bucket); err == nil && !info.IsDir() {
		return fault.Invalid.Errorf("--bucket: %s is a file: give a directory, or s3://BUCKET/PREFIX", c.Bucket)
	}
	return nil
}

// openBucket returns the bucket without contacting it, since a node must be
// able to start while its bucket is down.
func (c Config) openBucket() (bucket.Bucket, error) {
	if err := c.checkBucket(); err != nil {
		return nil, err
	}
	if s3.IsAddress(c.Bucket) {
		remote, err := s3.Open(c.Bucket, os.Getenv)
		if err != nil {
			return nil, fault.Invalid.Errorf("--bucket: %w", err)
		}
		return remote, nil
	}
	dir, err := filepath.Abs(cmp.Or(c.Bucket, c.State.Bucket()))
	return bucket.Dir(dir), err
}

func (n *Node) newAgents() *walstream.Agents {
	return &walstream.Agents{
		Runner: n.processes, Setting: n.workspace.Agent, Watches: new(fswatch.Service), Log: n.cfg.Log,
		Pause: func(id name.ID) (func(), error) {
			<-n.supervising // The launcher exists once the supervisor does.
			return n.launcher.Pause(id)
		},
		Mappings: func(id name.ID) []runner.Mapping {
			<-n.supervising
			return n.launcher.Mappings(id)
		},
	}
}

func (n *Node) openData(ctx context.Context) error {
	if err := n.chooseBucket(); err != nil {
		return err
	}
	boot, err := process.BootID()
	if err != nil {
		return fmt.Errorf("identify this boot: %w", err)
	}
	cfg := datadir.Config{
		Bucket: n.bucket, BucketIsDir: !s3.IsAddress(n.cfg.Bucket) && !n.isDrill(), BucketOnNode: n.cfg.isBucketOnNode(),
		Snapshots: bucket.Dir(n.state.Snapshots()), Catalog: n.ownedCatalog(), Journal: n.journal,
		Workspace: n.workspace, Agents: n.newAgents(), Log: n.cfg.Log,
		Runner: n.processes, Boot: boot,
		Offer: func(ctx context.Context, o datadir.Offer) (bool, error) { return n.control.Data.OfferToOwner(ctx, o) },
		Lock: func(ctx context.Context, r catalog.Resolved) (datadir.Lock, error) {
			<-n.supervising
			return n.supervisor.LockData(ctx, r, lifecycle.ByData)
		},
		Rewind: func(ctx context.Context, r catalog.Resolved, to rollout.DataVersion) error {
			<-n.supervising
			return n.supervisor.Rewind(ctx, r, to)
		},
		InstanceRollout: func(id name.ID) rollout.InstanceState {
			<-n.supervising // A launch that is being adopted may ask before the supervisor is set.
			state, _ := n.supervisor.InstanceRollout(id)
			return state
		},
	}
	if n.cluster != nil {
		cfg.Fence = func(r catalog.Resolved) error { return n.owning.service.CheckNotTakenOver(r) }
	}
	n.data = datadir.New(cfg)
	return n.data.Load(ctx)
}

// launcherData joins the parts of the data service that the launcher uses.
type launcherData struct {
	*datadir.Launches
	*datadir.Snapshots
	*datadir.Restorer
	*datadir.Records
}

// ownershipData joins the parts of the data service that moves and failover use.
type ownershipData struct {
	*datadir.Transfers
	*datadir.Records
}
