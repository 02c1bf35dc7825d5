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

	"github.com/torpor-host/torpor/internal/server/api/types"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/data/recovery"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// lastUploadTimeout bounds the upload of the node's state when it shuts down.
	lastUploadTimeout = 10 * time.Second
	// bucketCheckTimeout bounds the questions that the node asks its bucket for `torpor doctor`.
	bucketCheckTimeout = 30 * time.Second
	// retryPause follows a failure of work that is done once, when the node starts.
	retryPause = 10 * time.Second
)

// recovering is the part of a node that lets it be rebuilt from its bucket.
type recovering struct {
	mode     types.RecoveryMode
	server   *s3.Bucket         // nil for a directory, and in a drill
	uploader *recovery.Uploader // nil unless the mode is [api.RecoveryOn]
}

// isBucketOnNode reports whether the bucket would be lost with the state directory.
func (c Config) isBucketOnNode() bool {
	if c.Bucket == "" || s3.IsAddress(c.Bucket) {
		return c.Bucket == ""
	}
	inside, err := filepath.Rel(resolve(string(c.State)), resolve(c.Bucket))
	return err == nil && filepath.IsLocal(inside)
}

// resolve returns an absolute path without the links in that part of it which exists.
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

// chooseBucket gives the node the bucket through which all of its parts work.
func (n *Node) chooseBucket() (err error) {
	own := n.state.Recovery()
	if own.Bucket != "" { // It was restored from a bucket, and goes on with the last that it was given.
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

// checkServer finds out at once whether the bucket's server can be used, so that the log says if not.
func (n *Node) checkServer(ctx context.Context) {
	if n.recovering.server == nil {
		return
	}
	if err := n.recovering.server.Check(ctx); err != nil && ctx.Err() == nil {
		n.cfg.Log.Error("the bucket cannot be used", "bucket", n.bucket.String(), "error", err)
	}
}

// uploadState keeps the node's state in the bucket until ctx ends, if the node is one that does.
func (n *Node) uploadState(ctx context.Context) {
	if n.recovering.uploader != nil {
		n.recovering.uploader.Run(ctx)
	}
	for n.cluster != nil && recovery.Retire(ctx, n.bucket, n.state) != nil { // Each copy of an instance reports a bucket that fails.
		if wait.For(ctx, retryPause) != nil {
			return
		}
	}
}

// uploadLastState gives the bucket what has changed during a shutdown.
func (n *Node) uploadLastState(ctx context.Context) {
	if n.recovering.uploader == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastUploadTimeout)
	defer cancel()
	if err := n.recovering.uploader.Flush(ctx); err != nil && ctx.Err() != nil { // It logs any other failure itself.
		n.cfg.Log.Warn("the last changes to the node's own state have not reached the bucket", "error", err)
	}
}

// fetchServedData brings back, on a node that was restored, the data that the edge serves
// with no wake. It tries until it has all of that, or ctx ends.
func (n *Node) fetchServedData(ctx context.Context) {
	if n.state.Recovery().Bucket == "" {
		return
	}
	for {
		var failure error // The status of each instance shows its own.
		for _, app := range n.catalog.Apps() {
			for _, i := range n.catalog.Instances(app) {
				r, ok := n.held().Resolve(i.Name)
				if ok && r.Release.Manifest.ServesKeptFiles() && n.data.Status(r.ID).Parked {
					failure = cmp.Or(n.data.Fetch(ctx, r), failure)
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
		status.Error = textOf(cmp.Or(r.uploader.CheckOwner(ctx), trouble, n.depot.Trouble()))
		status.Current = current && status.Error == nil
	}
	if tryWrite && r.mode != types.RecoveryDrill {
		status.BucketError = textOf(writeProbe(ctx, n.bucket))
	} else if r.server != nil {
		status.BucketError = textOf(r.server.Check(ctx))
	}
	return status
}

// writeProbe writes and deletes one small object. With an S3 server that includes the test of its conditional writes.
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

// CheckBucket says why the bucket's server could not be used, for a node that is not running.
// It reports whether there is such a server to ask.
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
