package recovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// gather is the delay before an upload. It lets a burst of changes share one upload, and
	// keeps the upload from competing with the request that caused a wake.
	gather = 250 * time.Millisecond
	// minPause follows every upload. After each failure in a row the pause doubles, up to maxPause.
	minPause = 1500 * time.Millisecond
	maxPause = 30 * time.Second
)

// ErrBehind means that the bucket has a later state of the node than its disk.
var ErrBehind = errors.New("this node's disk is older than its state in the bucket")

// Config holds what an [Uploader] works with.
type Config struct {
	Bucket  *Guard
	State   *statedir.State
	Catalog *sqlite.Store
	// Revision is the catalog's revision when the node started.
	Revision catalog.Revision
	Journal  *journal.Journal
	Log      *slog.Logger
}

// Uploader keeps the bucket's copy of a node's state current.
type Uploader struct {
	cfg      Config
	process  name.ID
	notified chan struct{} // has a token when something may have changed

	uploadLock chan struct{} // a lock held during an upload, and while the recovery key changes; guards upload
	upload     *upload       // nil until the head has been read, and after a failure

	mu       sync.Mutex // guards the rest
	changes  uint64     // counts the calls of Notify
	uploaded uint64     // the value of changes that the bucket reflects
	lastErr  error      // from the last upload
}

// NewUploader returns an uploader without contacting the bucket. The state must have a recovery key.
func NewUploader(cfg Config) *Uploader {
	u := &Uploader{cfg: cfg, process: name.NewID(), notified: make(chan struct{}, 1), uploadLock: make(chan struct{}, 1), changes: 1}
	cfg.Journal.TrackChanges(u.Notify)
	return u
}

// Notify says that the catalog or the keys may have changed. It does not block.
func (u *Uploader) Notify() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changes++
	wait.Notify(u.notified)
}

// Run uploads the state, and then each change, until ctx ends. While nothing changes it does nothing.
func (u *Uploader) Run(ctx context.Context) {
	for pause := minPause; ; {
		err := u.Flush(ctx)
		if errors.Is(err, ErrShutOut) || wait.For(ctx, pause) != nil {
			return
		}
		if err != nil {
			pause = backoff.Next(pause, minPause, maxPause)
			continue
		}
		pause = minPause
		select {
		case <-ctx.Done():
			return
		case <-u.notified:
		}
		if wait.For(ctx, gather) != nil {
			return
		}
	}
}

// Flush returns once the bucket has all that the stores had committed when it was called.
func (u *Uploader) Flush(ctx context.Context) error {
	return u.withUploadLock(ctx, func() error { return u.flush(ctx) })
}

func (u *Uploader) withUploadLock(ctx context.Context, do func() error) error {
	select {
	case u.uploadLock <- struct{}{}:
		defer func() { <-u.uploadLock }()
		return do()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// flush implements Flush. The caller holds u.uploadLock.
func (u *Uploader) flush(ctx context.Context) error {
	u.mu.Lock()
	changes := u.changes
	u.mu.Unlock()
	err := u.send(ctx)
	if errors.Is(err, bucket.ErrChanged) { // Reading the head again shows who has written it.
		err = u.send(ctx)
	}
	if err == nil {
		err = u.retireFormer(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return err
	}
	u.mu.Lock()
	failing := u.lastErr != nil
	u.lastErr = err
	if err == nil {
		u.uploaded = changes
	}
	u.mu.Unlock()
	if err != nil && !failing {
		u.cfg.Log.Warn("the node's own state is not reaching the bucket", "error", err)
	}
	return err
}

func (u *Uploader) send(ctx context.Context) (err error) {
	if u.upload == nil {
		if u.upload, err = u.begin(ctx); err != nil {
			return err
		}
	}
	err = u.upload.send(ctx)
	switch {
	case errors.Is(err, errGarbage): // The next upload of the whole state tries again.
		u.cfg.Log.Warn("obsolete objects could not be deleted from the bucket", "error", err)
		return nil
	case err != nil:
		u.upload = nil
	}
	return err
}

// begin reads the head, and makes sure that this node may replace it.
func (u *Uploader) begin(ctx context.Context) (*upload, error) {
	own, asked := u.cfg.State.Recovery(), time.Now()
	p := placeOf(u.cfg.Bucket, own.Key)
	if own.Behind == p.bucket.String() {
		return nil, u.errBehind()
	}
	h, version, err := p.readHead(ctx)
	if errors.Is(err, errDamaged) {
		h = head{}
	} else if err != nil {
		return nil, err
	}
	if err := u.cfg.Bucket.learn(h, asked); err != nil {
		return nil, err
	}
	isLater := h.Revision > u.cfg.Revision || !own.Until.IsZero() && h.At.After(own.Until)
	if h.Retired || h.Process != u.process && isLater {
		// Record this on disk, because after further changes and a restart the catalog
		// would look newer than the bucket's.
		own.Behind = p.bucket.String()
		return nil, errors.Join(u.errBehind(), u.cfg.State.SetRecovery(own))
	}
	h.Owner = u.cfg.State.Node
	h.Process = u.process
	return &upload{place: p, reader: reader{cfg: u.cfg}, head: h, version: version}, nil
}

func (u *Uploader) errBehind() error {
	return fmt.Errorf("%w, so it may have tokens that were revoked since, and uploads nothing over that state. To take the bucket's, "+
		"run `torpor restore --bucket URL --key FILE` with an empty --state; to keep the disk's, `torpor keys export-recovery --new`", ErrBehind)
}

func (u *Uploader) retireFormer(ctx context.Context) error {
	own := u.cfg.State.Recovery()
	if own.Former.IsZero() {
		return nil
	}
	if err := retire(ctx, placeOf(u.cfg.Bucket, own.Former), u.cfg.State.Node); err != nil {
		return fmt.Errorf("delete what the former recovery key opens: %w", err)
	}
	own.Former = keys.RecoveryKey{}
	return u.cfg.State.SetRecovery(own)
}

// Status reports whether the bucket has the current state, and the error if the
// last upload failed. It does not block.
func (u *Uploader) Status() (current bool, lastErr error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.lastErr == nil && u.uploaded == u.changes, u.lastErr
}

// CheckOwner asks the bucket, and returns [ErrShutOut] if another node has taken this one's place.
func (u *Uploader) CheckOwner(ctx context.Context) error { return u.cfg.Bucket.confirm(ctx, 0) }

// Doubt returns an error unless the bucket is known to have no later state than the node's.
func (u *Uploader) Doubt() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.uploaded == 0 {
		return errors.New("the node's state has not been compared with the bucket's")
	}
	return u.lastErr
}
