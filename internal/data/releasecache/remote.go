package releasecache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const (
	indexName = "index"
	// objectTimeout bounds the transfer of one object, or one listing.
	objectTimeout = 5 * time.Minute
	// maxObject allows for a piece that will not compress.
	maxObject = 2 * pieceSize
)

// remote is the part of the bucket that contains one cluster's releases.
type remote struct {
	bucket bucket.Bucket
	vault  keys.Vault
	ask    func(context.Context, Object) ([]byte, error) // see [Config.Ask]
}

func (r remote) top() string { return "releases/" + r.vault.Name() + "/" }

func (r remote) appDir(app name.App) string { return r.top() + string(app) + "/" }

func (r remote) releaseDir(app name.App, id name.ID) string { return r.appDir(app) + id.String() + "/" }

func (r remote) key(a asset, object string) string {
	return r.releaseDir(a.app, a.release) + string(a.kind) + "/" + object
}

func (r remote) put(ctx context.Context, key string, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	sealed := r.vault.Seal(key, content)
	if _, err := r.bucket.Put(ctx, key, bytes.NewReader(sealed), int64(len(sealed)), bucket.Condition{}); err != nil {
		return fault.Unavailable.Errorf("the bucket %s cannot be written to: %w", r.bucket, err)
	}
	return nil
}

func (r remote) get(ctx context.Context, a asset, object string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	if r.ask != nil {
		return r.ask(ctx, Object{App: a.app, Release: a.release, Kind: a.kind, Name: object})
	}
	key := r.key(a, object)
	sealed, _, err := bucket.Read(ctx, r.bucket, key, maxObject)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, fault.Conflict.Errorf("the bucket %s lacks %s: check that all nodes have the same --bucket, "+
			"and that the node that built the release has had time to publish it, or deploy it again", r.bucket, key)
	}
	if err != nil {
		return nil, fault.Unavailable.Errorf("the bucket %s cannot be read: %w", r.bucket, err)
	}
	content, err := r.vault.Open(key, sealed)
	if err != nil {
		return nil, fault.Conflict.Errorf("%s in the bucket %s: %w: deploy the release again", key, r.bucket, err)
	}
	return content, nil
}

// listing is what the bucket has of one release.
type listing struct {
	whole   map[kind]bool
	written time.Time // the time of the newest object
}

// list returns the releases that the bucket has below dir.
func (r remote) list(ctx context.Context, dir string) (map[name.App]map[name.ID]listing, error) {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	all := make(map[name.App]map[name.ID]listing)
	err := r.bucket.List(ctx, dir, func(o bucket.Object) error {
		steps := strings.Split(strings.TrimPrefix(o.Key, r.top()), "/")
		if len(steps) != 4 {
			return nil
		}
		app, notApp := name.ParseApp(steps[0])
		if id, notID := name.ParseID(steps[1]); notApp == nil && notID == nil {
			if all[app] == nil {
				all[app] = make(map[name.ID]listing)
			}
			all[app][id] = all[app][id].with(kind(steps[2]), steps[3], o.Modified)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the releases in the bucket %s: %w", r.bucket, err)
	}
	return all, nil
}

func (l listing) with(k kind, object string, written time.Time) listing {
	if l.whole == nil {
		l.whole = make(map[kind]bool)
	}
	if object == indexName {
		l.whole[k] = true
	}
	if written.After(l.written) {
		l.written = written
	}
	return l
}

func (r remote) clear(ctx context.Context, app name.App, id name.ID) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	if err := bucket.DeleteAll(ctx, r.bucket, r.releaseDir(app, id)); err != nil {
		return fmt.Errorf("withdraw a release from the bucket %s: %w", r.bucket, err)
	}
	return nil
}
