// Package bucket defines the object store that keeps copies of instances' data. [Dir] implements it on a
// directory, and package s3 on a server. Package buckettest tests both against the same contract.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// Bucket maps keys to objects. A key is a clean relative path, and no key may be a
// directory of another key. The methods are safe for concurrent use.
type Bucket interface {
	// Get returns an object's content from an offset on, or [ErrNotFound].
	Get(ctx context.Context, key string, offset int64) (io.ReadCloser, Object, error)

	// Put stores size bytes, whole or not at all, and returns once they are durable.
	// It returns [ErrChanged] if the condition does not hold.
	Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only Condition) (Version, error)

	// List calls each for the objects below a prefix that ends in a slash, in no particular order.
	List(ctx context.Context, prefix string, each func(Object) error) error

	// Delete removes an object, if there is one.
	Delete(ctx context.Context, key string) error

	// Tidy removes what unfinished writes have left below a prefix, as when a writer was killed.
	// It spares those that have made progress within the given time. Any other that is still under way fails.
	Tidy(ctx context.Context, prefix string, spare time.Duration) error

	// String names the bucket for users, without any credentials.
	String() string
}

// AbandonedAfter is how long a write must have made no progress before its writer is taken for dead.
const AbandonedAfter = time.Hour

// Object describes an object.
type Object struct {
	Key      string
	Size     int64 // of the whole object, whatever offset was read from
	Modified time.Time
	Version  Version
}

// Version differs whenever an object's content does.
type Version string

// Condition makes a write conditional. The zero value allows every write.
type Condition struct {
	Set bool
	// Version is the version that the object must have. If it is empty, the object must not exist.
	Version Version
}

// Unchanged returns the condition that the object has version v. An empty v
// requires that the object does not exist.
func Unchanged(v Version) Condition { return Condition{Set: true, Version: v} }

// The errors of a [Bucket].
var (
	ErrNotFound = errors.New("the bucket has no such object")
	ErrChanged  = errors.New("the object has changed meanwhile")
)

// Read returns a whole object and its version. An object larger than limit is an error.
func Read(ctx context.Context, b Bucket, key string, limit int64) ([]byte, Version, error) {
	content, object, err := b.Get(ctx, key, 0)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = content.Close() }()
	if object.Size > limit {
		return nil, "", fmt.Errorf("the object has %d bytes, which is over the limit of %d", object.Size, limit)
	}
	whole := make([]byte, object.Size)
	_, err = io.ReadFull(content, whole)
	return whole, object.Version, err
}

// DeleteAll removes everything below a prefix, unfinished writes included.
func DeleteAll(ctx context.Context, b Bucket, prefix string) error {
	if err := b.List(ctx, prefix, func(o Object) error { return b.Delete(ctx, o.Key) }); err != nil {
		return err
	}
	return b.Tidy(ctx, prefix, 0)
}
