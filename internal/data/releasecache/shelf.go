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
	objectPatience = 5 * time.Minute
	// maxObject allows for a piece that will not compress.
	maxObject = 2 * pieceSize
)

// remote is the part of the bucket that contains one cluster's releases.
type shelf struct {
	bucket bucket.Bucket
	vault  keys.Vault
}

func (s shelf) top() string { return "releases/" + s.vault.Name() + "/" }

func (s shelf) appDir(app name.App) string { return s.top() + string(app) + "/" }

func (s shelf) releaseDir(app name.App, id name.ID) string { return s.appDir(app) + id.String() + "/" }

func (s shelf) key(a asset, object string) string {
	return s.releaseDir(a.app, a.release) + string(a.kind) + "/" + object
}

func (s shelf) put(ctx context.Context, key string, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, objectPatience)
	defer cancel()
	sealed := s.vault.Seal(key, content)
	if _, err := s.bucket.Put(ctx, key, bytes.NewReader(sealed), int64(len(sealed)), bucket.Condition{}); err != nil {
		return fault.Unavailable.Errorf("the bucket %s cannot be written to: %w", s.bucket, err)
	}
	return nil
}

func (s shelf) get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, objectPatience)
	defer cancel()
	sealed, _, err := bucket.Read(ctx, s.bucket, key, maxObject)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, fault.Conflict.Errorf("the bucket %s lacks %s: check that all nodes have the same --bucket, "+
			"and that the node that built the release has had time to publish it, or deploy it again", s.bucket, key)
	}
	if err != nil {
		return nil, fault.Unavailable.Errorf("the bucket %s cannot be read: %w", s.bucket, err)
	}
	content, err := s.vault.Open(key, sealed)
	if err != nil {
		return nil, fault.Conflict.Errorf("%s in the bucket %s: %w: deploy the release again", key, s.bucket, err)
	}
	return content, nil
}

// listing is what the bucket has of one release.
type stock struct {
	whole   map[kind]bool
	written time.Time // the time of the newest object
}

// list returns the releases that the bucket has below dir.
func (s shelf) list(ctx context.Context, dir string) (map[name.App]map[name.ID]stock, error) {
	ctx, cancel := context.WithTimeout(ctx, objectPatience)
	defer cancel()
	all := make(map[name.App]map[name.ID]stock)
	err := s.bucket.List(ctx, dir, func(o bucket.Object) error {
		steps := strings.Split(strings.TrimPrefix(o.Key, s.top()), "/")
		if len(steps) != 4 {
			return nil
		}
		app, notApp := name.ParseApp(steps[0])
		if id, notID := name.ParseID(steps[1]); notApp == nil && notID == nil {
			if all[app] == nil {
				all[app] = make(map[name.ID]stock)
			}
			all[app][id] = all[app][id].with(kind(steps[2]), steps[3], o.Modified)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the releases in the bucket %s: %w", s.bucket, err)
	}
	return all, nil
}

func (s stock) with(k kind, object string, written time.Time) stock {
	if s.whole == nil {
		s.whole = make(map[kind]bool)
	}
	if object == indexName {
		s.whole[k] = true
	}
	if written.After(s.written) {
		s.written = written
	}
	return s
}

func (s shelf) clear(ctx context.Context, app name.App, id name.ID) error {
	ctx, cancel := context.WithTimeout(ctx, objectPatience)
	defer cancel()
	if err := bucket.DeleteAll(ctx, s.bucket, s.releaseDir(app, id)); err != nil {
		return fmt.Errorf("withdraw a release from the bucket %s: %w", s.bucket, err)
	}
	return nil
}
