package s3

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// Put implements [bucket.Bucket] in one request, which Amazon limits to 5 GiB. [bucket.ErrChanged] means
// that nothing was written. After any other error, the write may have taken effect.
//
// Put sends nothing to a server that fails [Bucket.Check], even without a condition,
// because an upload is of no use until a conditional write refers to it.
func (b *Bucket) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	form, err := b.learnForm(ctx)
	if err != nil {
		return "", err
	}
	return b.put(ctx, key, content, size, form.header(only))
}

// put writes an object if the conditions in the header hold.
func (b *Bucket) put(ctx context.Context, key string, content io.ReadSeeker, size int64, conditions http.Header) (_ bucket.Version, err error) {
	c := &call{method: http.MethodPut, key: key, header: conditions, content: content, size: size}
	if c.start, err = content.Seek(0, io.SeekCurrent); err != nil {
		return "", err
	}
	checksum := md5.New() // A bucket with Object Lock refuses a write that has no checksum.
	if c.hash, err = hashOf(io.TeeReader(content, checksum), size); err != nil {
		return "", err
	}
	c.md5 = base64.StdEncoding.EncodeToString(checksum.Sum(nil))
	resp, err := b.do(ctx, c)
	unmet := conditions != nil && (statusOf(err) == http.StatusPreconditionFailed || errors.Is(err, bucket.ErrNotFound))
	switch {
	case unmet && c.inDoubt:
		return b.resolveDoubt(ctx, c)
	case unmet:
		return "", bucket.ErrChanged
	case err != nil:
		return "", err
	}
	_ = resp.Body.Close() // The body is empty.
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

// resolveDoubt reads the object back, to find out whether a write's condition failed
// only because an earlier try of the same write had succeeded.
func (b *Bucket) resolveDoubt(ctx context.Context, c *call) (bucket.Version, error) {
	const unknown = "the reply to a write was lost, and "
	content, object, err := b.Get(ctx, c.key, 0)
	if err != nil {
		// The error is not wrapped, so that it is not mistaken for ErrNotFound.
		return "", errors.New(unknown + "it cannot be read back: " + err.Error())
	}
	defer func() { _ = content.Close() }()
	if hash, err := hashOf(content, c.size); err != nil || hash != c.hash || object.Size != c.size {
		return "", errors.New(unknown + "the object now has different content")
	}
	return object.Version, nil
}
