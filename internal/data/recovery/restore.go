package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/releasecache"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// maxRaces is how many times a restore tries to replace a head that the old node keeps changing.
const maxRaces = 10

// Request asks for a node to be rebuilt from a bucket.
type Request struct {
	State   statedir.Dir
	Bucket  bucket.Bucket
	Address string // the bucket as --bucket names it
	Key     keys.RecoveryKey
	// Drill leaves the bucket as it is, now and for as long as the new state is used.
	Drill bool
	// OverData accepts data directories that are in State already. They are used in place of the bucket's copies.
	OverData bool
}

// Restored describes what a restore has recovered.
type Restored struct {
	At              time.Time // when the state last changed before it was uploaded
	Apps, Instances int
	// WithoutData are the instances that had data, which neither the bucket nor the disk has.
	WithoutData []name.Instance
	// Lacking are the releases that had not reached the bucket.
	Lacking []*catalog.Release
}

// Restore builds a state directory from a bucket. Unless it is a drill, it shuts out the node
// that was using the bucket. The new node fetches releases and data when it runs. After an
// error the directory has no state, and the call can be repeated.
func Restore(ctx context.Context, r Request) (done Restored, _ error) {
	var cause error // fill's own error, without Rebuild's wrapping
	err := statedir.Rebuild(ctx, r.State, r.OverData, func(draft statedir.Draft) error {
		done, cause = r.fill(ctx, draft)
		return cause
	})
	return done, cmp.Or(cause, err)
}

func (r Request) fill(ctx context.Context, draft statedir.Draft) (Restored, error) {
	h, s, err := r.takeOver(ctx, draft.Node)
	if err != nil {
		return Restored{}, err
	}
	own := statedir.Recovery{Releases: s.keys.Releases, Bucket: r.Address, Drill: r.Drill}
	if r.Drill {
		r.Bucket = bucket.NewOverlay(r.Bucket, draft.Drill())
	} else {
		own.Key = r.Key
		own.Exported = true
	}
	done := Restored{At: h.At}
	err = draft.WriteKeys(s.keys.Files, own)
	if err == nil {
		err = r.fillStores(ctx, draft, h, s, &done)
	}
	if err != nil && !r.Drill {
		err = fmt.Errorf("%w; the old node is shut out of the bucket already, so repeat this command", err)
	}
	return done, err
}

// takeOver reads the state and, unless this is a drill, makes node the bucket's owner. The head is replaced
// only if it has not changed since it was read, so the state is the last that the old node uploaded.
func (r Request) takeOver(ctx context.Context, node name.ID) (h head, s *saved, err error) {
	p := placeOf(r.Bucket, r.Key)
	host, _ := os.Hostname() // The name only appears in messages.
	for range maxRaces {
		var version bucket.Version
		h, version, s, err = r.load(ctx, p)
		if err == nil && !r.Drill {
			h.Owner = node
			h.Host = host
			h.Since = time.Now().UTC()
			_, err = p.writeHead(ctx, h, version)
		}
		// A part is missing if the old node has just written its whole state afresh.
		if !errors.Is(err, bucket.ErrChanged) && !errors.Is(err, bucket.ErrNotFound) {
			break
		}
	}
	switch {
	case errors.Is(err, bucket.ErrNotFound), errors.Is(err, errDamaged):
		err = fmt.Errorf("%w. If the old node can still run, restart it, which uploads its state afresh; otherwise use `torpor restore FILE` with a backup", err)
	case errors.Is(err, bucket.ErrChanged):
		err = fault.Conflict.Errorf("the old node keeps changing its state in %s: stop it, and repeat this command", r.Bucket)
	case err == nil && !r.Drill:
		err = wait.For(ctx, deleteLease)
	}
	return h, s, err
}

func (r Request) load(ctx context.Context, p place) (head, bucket.Version, *saved, error) {
	h, version, err := p.readHead(ctx)
	switch {
	case err != nil:
		return h, "", nil, err
	case version == "":
		return h, "", nil, r.explainAbsence(ctx)
	case h.Retired:
		return h, "", nil, fault.Conflict.Errorf("this recovery key was retired at %s, when its node got a new key or founded a cluster: "+
			"give the key that `torpor keys export-recovery --new` printed", h.At.Format(time.RFC3339))
	}
	values, err := p.readRecords(ctx, h)
	if err != nil {
		return h, "", nil, err
	}
	s, err := decodeRecords(values, h.Revision)
	return h, version, s, err
}

// explainAbsence returns the error for a missing head, which says whether the key or the bucket is wrong.
func (r Request) explainAbsence(ctx context.Context) error {
	errFound := errors.New("found")
	switch err := r.Bucket.List(ctx, topDir, func(bucket.Object) error { return errFound }); {
	case errors.Is(err, errFound):
		return fault.NotFound.Errorf("%s has the state of a node, but none that this key opens: "+
			"give --key what `torpor keys export-recovery` last printed on the node that you want", r.Bucket)
	case err != nil:
		return fmt.Errorf("list %s: %w", r.Bucket, err)
	}
	return fault.NotFound.Errorf("%s has no node's state: give the --bucket that the node had, with its prefix. "+
		"If the node never kept its state there, use `torpor restore FILE` with a backup", r.Bucket)
}

func (r Request) fillStores(ctx context.Context, draft statedir.Draft, h head, s *saved, done *Restored) (err error) {
	root, err := keys.ParseRoot([]byte(s.keys.Files.Trusted))
	if err != nil {
		return fmt.Errorf("read the trusted keys: %w", err)
	}
	store, err := sqlite.Open(ctx, draft.Catalog())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := store.Replace(ctx, h.Revision, s.entries); err != nil {
		return fmt.Errorf("write the catalog: %w", err)
	}
	// The node repeats any complaint about a signature when it starts.
	c, err := catalog.Open(ctx, store, catalog.Trust{Root: root, Seen: s.rollouts, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	done.Apps = len(c.Apps())
	if done.Lacking, err = releasecache.Lacking(ctx, r.Bucket, ReleasesVault(s.keys.Releases), c); err != nil {
		return err
	}
	return r.adoptInstances(ctx, draft, c, s, done)
}

// ReleasesVault returns the vault in which a node that stands alone keeps its releases.
func ReleasesVault(key keys.RecoveryKey) keys.Vault { return key.Vault("releases") }
