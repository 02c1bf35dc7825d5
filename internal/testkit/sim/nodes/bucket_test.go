package nodes

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// objects is the bucket that the nodes share. The world's lock guards it.
type objects struct {
	byKey  map[string]object
	writes int
}

type object struct {
	bucket.Object
	content []byte
}

// remote is a node's [bucket.Bucket]. Any call may be slow, fail, or take effect and then fail.
type remote struct{ *node }

func (remote) String() string { return "the bucket" }

func (r remote) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, bucket.Object, error) {
	var found object
	err := r.call(ctx, toBucket, "get"+key, func() error {
		found = r.bucket.byKey[key]
		if found.Key == "" {
			return bucket.ErrNotFound
		}
		return nil
	})
	if err != nil {
		return nil, bucket.Object{}, err
	}
	return io.NopCloser(bytes.NewReader(found.content[offset:])), found.Object, nil
}

func (r remote) Put(ctx context.Context, key string, from io.ReadSeeker, size int64, only bucket.Condition) (version bucket.Version, _ error) {
	content, err := io.ReadAll(from)
	if err != nil {
		return "", err
	}
	err = r.call(ctx, toBucket, "put"+key, func() error {
		if only.Set && only.Version != r.bucket.byKey[key].Version {
			return bucket.ErrChanged
		}
		r.bucket.writes++
		version = bucket.Version(strconv.Itoa(r.bucket.writes))
		r.bucket.byKey[key] = object{bucket.Object{Key: key, Size: size, Modified: time.Now(), Version: version}, content}
		return nil
	})
	return version, err
}

func (r remote) List(ctx context.Context, prefix string, each func(bucket.Object) error) error {
	var all []bucket.Object
	err := r.call(ctx, toBucket, "list"+prefix, func() error {
		for key, o := range r.bucket.byKey {
			if strings.HasPrefix(key, prefix) {
				all = append(all, o.Object)
			}
		}
		return nil
	})
	for _, o := range all {
		if err == nil {
			err = each(o)
		}
	}
	return err
}

func (r remote) Delete(ctx context.Context, key string) error {
	return r.call(ctx, toBucket, "delete"+key, func() error { delete(r.bucket.byKey, key); return nil })
}

func (remote) Tidy(context.Context, string, time.Duration) error { return nil }
