package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/data/recovery"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// lastUploadTimeout bounds the upload of the node's state when it shuts down.
	lastUploadTimeout = 10 * time.Second
	// bucketCheckTimeout bounds the questions that the node asks its bucket for `torpor doctor`.
	bucketCheckTimeout = 30 * time.Second
	// retryPause is the pause before start-up work that needs the bucket is tried again.
	retryPause = 10 * time.Second
)

// recoveryParts is the part of a node that lets it be rebuilt from its bucket.
type recoveryParts struct {
	mode     types.RecoveryMode
	server   *s3.Bucket         // nil if the bucket is a directory, or the node is a drill
	uploader *recovery.Uploader // nil unless the mode is [types.RecoveryOn]
}

// isBucketOnNode reports whether the bucket would be lost with the state directory.
func (c Config) isBucketOnNode() bool {
	if c.Bucket == "" || s3.IsAddress(c.Bucket) {
		return c.Bucket == ""
	}
	inside, err := filepath.Rel(resolve(string(c.State)), resolve(c.Bucket))
	return err == nil && filepath.IsLocal(inside)
}

// resolve makes a path absolute, and resolves the links in as much of it as exists.
func resolve(path string) string {
	path, _ = filepath.Abs(path) // Opening the bucket reports the failure.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}

// bucketAddress returns --bucket in a form that means the same in any directory.
func (c Config) bucketAddress() string {
	if path, err := filepath.Abs(c.Bucket); err == nil && !s3.IsAddress(c.Bucket) {
		return path
	}
	return c.Bucket
}

// chooseBucket sets the bucket that all of the node's parts use, and the recovery mode that goes with it.
func (n *Node) chooseBucket() (err error) {
	own := n.state.Recovery()
	if own.Bucket != "" { // A node that was restored from a bucket keeps using the last bucket that it was given.
		n.cfg.Bucket = cmp.Or(n.cfg.Bucket, own.Bucket)
		own.Bucket = n.cfg.bucketAddress()
	}
	if n.bucket, err = n.cfg.openBucket(); err != nil {
		return err
	}
	if err := n.state.SetRecovery(own); err != nil {
		return err
	}
	r := &n.recovering
	if own.Drill {
		r.mode = types.RecoveryDrill
		n.bucket = bucket.NewOverlay(n.bucket, n.state.Drill())
		return nil
	}
	r.server, _ = n.bucket.(*s3.Bucket)
	switch {
	case n.cluster != nil:
		r.mode = types.RecoveryCluster
	case n.cfg.isBucketOnNode():
		r.mode = types.RecoveryOff
	default:
		r.mode = types.RecoveryOn
		guard := recovery.NewGuard(n.bucket, n.state)
		n.bucket = guard
		r.uploader = recovery.NewUploader(recovery.Config{
			Bucket: guard, State: n.state, Catalog: n.store, Revision: n.catalog.Revision(), Journal: n.journal, Log: n.cfg.Log,
		})
		n.state.KeysRotated = r.uploader.Notify
		return recovery.EnsureKey(n.state)
	}
	return nil
}

func (n *Node) isDrill() bool { return n.state.Recovery().Drill }

// checkServer checks at start-up whether the S3 server can be used, and logs an error if not.
func (n *Node) checkServer(ctx context.Context) {
	if n.recovering.server == nil {
		return
	}
	if err := n.recovering.server.Check(ctx); err != nil && ctx.Err() == nil {
		n.cfg.Log.Error("the bucket cannot be used", "bucket", n.bucket.String(), "error", err)
	}
}

// uploadState keeps the node's own state in the bucket until ctx ends. A node that has
// joined a cluster instead retires the state that it kept there before.
func (n *Node) uploadState(ctx context.Context) {
	if n.recovering.uploader != nil {
		n.recovering.uploader.Run(ctx)
	}
	// There is no need to log the error: instances' copies report a bucket that fails.
	for n.cluster != nil && recovery.Retire(ctx, n.bucket, n.state) != nil {
		if wait.For(ctx, retryPause) != nil {
			return
		}
	}
}

// uploadLastState uploads what changed in the node's own state during a shutdown.
func (n *Node) uploadLastState(ctx context.Context) {
	if n.recovering.uploader == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastUploadTimeout)
	defer cancel()
	if err := n.recovering.uploader.Flush(ctx); err != nil && ctx.Err() != nil { // The uploader logs any other failure itself.
		n.cfg.Log.Warn("the last changes to the node's own state have not reached the bucket", "error", err)
	}
}

// fetchServedData is for a node that was restored from its bucket. It fetches the data that the edge serves as
// static files, since no wake would fetch it. It keeps trying until it has all of that data, or ctx ends.
func (n *Node) fetchServedData(ctx context.Context) {
	if n.state.Recovery().Bucket == "" {
		return
	}
	for {
		var failure error // Each instance's status shows its own error.
		for _, app := range n.catalog.Apps() {
			for _, i := range n.catalog.Instances(app) {
				r, ok := n.ownedCatalog().Resolve(i.Name)
				if ok && r.Release.Manifest.ServesKeptFiles() && n.data.Records.Status(r.ID).Parked {
					failure = cmp.Or(n.data.Transfers.Fetch(ctx, r), failure)
				}
			}
		}
		if failure == nil || wait.For(ctx, retryPause) != nil {
			return
		}
	}
}

// Recovery implements [api.Node].
func (n *Node) Recovery(ctx context.Context, tryWrite bool) types.Recovery {
	ctx, cancel := context.WithTimeoutCause(ctx, bucketCheckTimeout, errors.New("the bucket does not answer: check its server and the network"))
	defer cancel()
	r := n.recovering
	status := types.Recovery{Mode: r.mode, Bucket: n.bucket.String(), Exported: n.state.Recovery().Exported}
	if r.uploader != nil {
		current, trouble := r.uploader.Status()
		status.Error = textOf(cmp.Or(r.uploader.CheckOwner(ctx), trouble, n.releaseCache.Trouble()))
		status.Current = current && status.Error == nil
	}
	if tryWrite && r.mode != types.RecoveryDrill {
		status.BucketError = textOf(writeProbe(ctx, n.bucket))
	} else if r.server != nil {
		status.BucketError = textOf(r.server.Check(ctx))
	}
	return status
}

// writeProbe writes and deletes one small object. With an S3 server, that also tests conditional writes.
func writeProbe(ctx context.Context, b bucket.Bucket) error {
	key := "probe-" + rand.Text()
	if _, err := b.Put(ctx, key, strings.NewReader("a"), 1, bucket.Condition{}); err != nil {
		return err
	}
	return b.Delete(ctx, key)
}

func textOf(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}

// ExportRecoveryKey implements [api.Node].
func (n *Node) ExportRecoveryKey(ctx context.Context, asked types.KeyRequest) (types.RecoveryKey, error) {
	switch n.recovering.mode {
	case types.RecoveryOff:
		return types.RecoveryKey{}, fault.Conflict.Errorf("this node's bucket is in its state directory, so no key could bring it back: start it with a --bucket elsewhere")
	case types.RecoveryDrill:
		return types.RecoveryKey{}, fault.Conflict.Errorf("this node is a drill, and has no recovery key: ask the node that it was restored from")
	case types.RecoveryCluster:
		return types.RecoveryKey{}, fault.Conflict.Errorf("a cluster keeps its state in etcd, and has no recovery key: take `torpor backup FILE`, and snapshots of etcd")
	case types.RecoveryOn:
	}
	key, err := n.recovering.uploader.ExportKey(ctx, asked.New)
	if err != nil {
		return types.RecoveryKey{}, err
	}
	_, trouble := n.recovering.uploader.Status()
	return types.RecoveryKey{Key: key.Text(), Bucket: n.cfg.bucketAddress(), Error: textOf(trouble)}, nil
}

// CheckBucket returns why the S3 server could not be used. It is for a node that is
// not running. asked is false if the bucket is not on an S3 server.
func (c Config) CheckBucket(ctx context.Context) (asked bool, _ error) {
	if !s3.IsAddress(c.Bucket) || c.checkBucket() != nil {
		return false, nil
	}
	server, err := s3.Open(c.Bucket, os.Getenv)
	if err != nil {
		return true, err
	}
	return true, server.Check(ctx)
}

// Restore rebuilds a node in c.State from c.Bucket. The request's own state and bucket are ignored.
func (c Config) Restore(ctx context.Context, r recovery.Request) (_ recovery.Restored, err error) {
	r.State = c.State
	r.Address = c.bucketAddress()
	if r.Bucket, err = c.openBucket(); err != nil {
		return recovery.Restored{}, err
	}
	return recovery.Restore(ctx, r)
}
