package bucket

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// Overlay is a [Bucket] that shows another bucket's objects and never changes them. Writes and deletions are
// recorded in a local directory instead. Only one process may use an Overlay at a time.
type Overlay struct {
	below   Bucket
	written Dir
	deleted Dir // has an empty object for each deleted key, which hides the key in below

	mu sync.Mutex // held while a condition is checked and its write made, and during a deletion
}

// NewOverlay returns an overlay that keeps its changes in dir.
func NewOverlay(below Bucket, dir string) *Overlay {
	return &Overlay{below: below, written: Dir(filepath.Join(dir, "written")), deleted: Dir(filepath.Join(dir, "deleted"))}
}

func (o *Overlay) String() string { return "a drill's private view of " + o.below.String() }

// Get implements [Bucket].
func (o *Overlay) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, Object, error) {
	content, object, err := o.written.Get(ctx, key, offset)
	if !errors.Is(err, ErrNotFound) {
		return content, object, err
	}
	if hidden, err := versionOf(ctx, o.deleted, key); err != nil {
		return nil, Object{}, err
	} else if hidden != "" {
		return nil, Object{}, ErrNotFound
	}
	return o.below.Get(ctx, key, offset)
}

// versionOf returns an empty version if there is no such object.
func versionOf(ctx context.Context, b Bucket, key string) (Version, error) {
	content, object, err := b.Get(ctx, key, 0)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return object.Version, content.Close()
}

// Put implements [Bucket].
func (o *Overlay) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only Condition) (Version, error) {
	if !only.Set {
		return o.written.Put(ctx, key, content, size, only)
	}
	seen, err := versionOf(ctx, o, key) // This may contact a server, so it is done before taking the lock.
	if err != nil {
		return "", err
	}
	if seen != only.Version {
		return "", ErrChanged
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	own, err := versionOf(ctx, o.written, key)
	if err != nil {
		return "", err
	}
	if own != "" && own != only.Version {
		return "", ErrChanged
	}
	return o.written.Put(ctx, key, content, size, Unchanged(own))
}

// List implements [Bucket].
func (o *Overlay) List(ctx context.Context, prefix string, each func(Object) error) error {
	hidden := make(map[string]bool)
	err := o.deleted.List(ctx, prefix, func(object Object) error {
		hidden[object.Key] = true
		return nil
	})
	if err != nil {
		return err
	}
	err = o.written.List(ctx, prefix, func(object Object) error {
		hidden[object.Key] = true
		return each(object)
	})
	if err != nil {
		return err
	}
	return o.below.List(ctx, prefix, func(object Object) error {
		if hidden[object.Key] {
			return nil
		}
		return each(object)
	})
}

// Delete implements [Bucket].
func (o *Overlay) Delete(ctx context.Context, key string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.deleted.Put(ctx, key, strings.NewReader(""), 0, Condition{}); err != nil {
		return err
	}
	return o.written.Delete(ctx, key)
}

// Tidy implements [Bucket].
func (o *Overlay) Tidy(ctx context.Context, prefix string, spare time.Duration) error {
	return o.written.Tidy(ctx, prefix, spare)
}
