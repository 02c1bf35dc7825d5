package s3

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/torpor-host/torpor/internal/bucket"
)

var errUnconditional = errors.New("the server ignores If-Match or If-None-Match, so two nodes could overwrite " +
	"each other's copies: upgrade it, or use one that has conditional writes")

// Put implements [bucket.Bucket] in one request, which Amazon limits to 5 GiB.
// [bucket.ErrChanged] means that nothing was written; after any other error the write may have landed.
func (b *Bucket) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	err := checkKey(key)
	if err == nil && only.Set {
		err = b.probe(ctx)
	}
	if err != nil {
		return "", err
	}
	return b.put(ctx, key, content, size, only)
}

func (b *Bucket) put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (_ bucket.Version, err error) {
	c := &call{method: http.MethodPut, key: key, content: content, size: size}
	if c.start, err = content.Seek(0, io.SeekCurrent); err != nil {
		return "", err
	}
	if c.hash, err = hashOf(content, size); err != nil {
		return "", err
	}
	if only.Set && only.Version == "" {
		c.header = http.Header{"If-None-Match": {"*"}}
	} else if only.Set {
		c.header = http.Header{"If-Match": {`"` + string(only.Version) + `"`}}
	}
	resp, err := b.do(ctx, c)
	unmet := only.Set && (statusOf(err) == http.StatusPreconditionFailed || errors.Is(err, bucket.ErrNotFound))
	switch {
	case unmet && c.inDoubt:
		return b.settle(ctx, c)
	case unmet:
		return "", bucket.ErrChanged
	case err != nil:
		return "", err
	}
	_ = resp.Body.Close() // It is empty.
	if version := versionOf(resp.Header.Get("ETag")); version != "" {
		return version, nil
	}
	return "", errNotS3
}

func hashOf(content io.Reader, size int64) (string, error) {
	sum := sha256.New()
	_, err := io.CopyN(sum, content, size)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// settle finds out whether what failed a write's condition was an earlier try of the same write.
func (b *Bucket) settle(ctx context.Context, c *call) (bucket.Version, error) {
	const unknown = "the reply to a write was lost, and "
	content, object, err := b.Get(ctx, c.key, 0)
	if err != nil {
		return "", errors.New(unknown + "it cannot be read back: " + err.Error()) // Not to be taken for a missing object.
	}
	defer func() { _ = content.Close() }()
	if hash, err := hashOf(content, c.size); err != nil || hash != c.hash || object.Size != c.size {
		return "", errors.New(unknown + "the object now holds another")
	}
	return object.Version, nil
}

// probe makes sure, once, that the server refuses a write whose condition does not hold.
func (b *Bucket) probe(ctx context.Context) error {
	if b.probed.Load() {
		return nil
	}
	// However many wait, none does for long.
	waiting, cancel := context.WithTimeoutCause(ctx, b.patience, b.tooSlow())
	defer cancel()
	select {
	case b.probing <- struct{}{}:
		defer func() { <-b.probing }()
	case <-waiting.Done():
		return context.Cause(waiting)
	}
	if b.probed.Load() {
		return nil
	}
	key := "probe-" + rand.Text()
	if _, err := b.put(ctx, key, strings.NewReader("a"), 1, bucket.Condition{}); err != nil {
		return err
	}
	defer func() { _ = b.Delete(ctx, key) }() // One byte may stay.
	for _, wrong := range []bucket.Version{"", bucket.Version(strings.Repeat("0", 32))} {
		switch _, err := b.put(ctx, key, strings.NewReader("b"), 1, bucket.Unchanged(wrong)); {
		case err == nil, statusOf(err) == http.StatusNotImplemented:
			return errUnconditional
		case !errors.Is(err, bucket.ErrChanged):
			return fmt.Errorf("try a conditional write: %w", err)
		}
	}
	b.probed.Store(true)
	return nil
}
