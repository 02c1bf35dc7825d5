// Package bucket is where copies of instances' data are kept: a directory, or
// with package s3 a server. Package buckettest holds both to the same contract.
package bucket

import (
	"context"
	"errors"
	"io"
	"time"
)

// Bucket maps keys to objects. A key is a clean relative path, and none is a
// directory of another. Its methods are safe for concurrent use.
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

	// String names the bucket for users, without any credentials.
	String() string
}

// Object describes an object.
type Object struct {
	Key      string
	Size     int64 // of the whole
	Modified time.Time
	Version  Version
}

// Version differs whenever an object's content does.
type Version string

// Condition limits a write. The zero value always holds.
type Condition struct {
	Set bool
	// Version is the one that the object must have. If it is empty, there must be no object.
	Version Version
}

// Unchanged holds while the object has that version, or for an empty one is absent.
func Unchanged(v Version) Condition { return Condition{Set: true, Version: v} }

// The errors of a [Bucket].
var (
	ErrNotFound = errors.New("the bucket has no such object")
	ErrChanged  = errors.New("the object has changed meanwhile")
)

// Read returns an object that must be no larger than limit.
func Read(ctx context.Context, b Bucket, key string, limit int64) ([]byte, Version, error) {
	content, object, err := b.Get(ctx, key, 0)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = content.Close() }()
	if object.Size > limit {
		return nil, "", errors.New("it is far too large")
	}
	whole := make([]byte, object.Size)
	_, err = io.ReadFull(content, whole)
	return whole, object.Version, err
}

// DeleteAll removes the objects below a prefix.
func DeleteAll(ctx context.Context, b Bucket, prefix string) error {
	return b.List(ctx, prefix, func(o Object) error { return b.Delete(ctx, o.Key) })
}
