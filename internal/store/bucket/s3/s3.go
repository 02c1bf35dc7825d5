// Package s3 implements a bucket on a server that speaks Amazon's S3 protocol.
//
// The package uses minio-go only to sign requests. It makes its four kinds of request itself, because it must
// see how each try ended to know whether a write may have taken effect. Read s3.go and put.go first.
package s3

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// maxPage bounds one page of a listing, which has up to 1,000 keys.
const maxPage = 8 << 20

// Bucket is a [bucket.Bucket].
type Bucket struct {
	name      string
	base      url.URL
	prefix    string // empty, or with a slash at its end
	region    string
	keys      credentials
	transport *http.Transport
	timeout   time.Duration

	probing chan struct{}           // full during a probe
	probed  atomic.Pointer[verdict] // the outcome of the last probe; nil before the first
}

func (b *Bucket) String() string { return b.name }

func checkKey(key string) error {
	if !fs.ValidPath(key) || key == "." {
		return fmt.Errorf("%q is not a key", key)
	}
	return nil
}

// Get implements [bucket.Bucket]. A download that stalls or breaks goes on from where it was.
func (b *Bucket) Get(ctx context.Context, key string, offset int64) (io.ReadCloser, bucket.Object, error) {
	if err := checkKey(key); err != nil {
		return nil, bucket.Object{}, err
	}
	body, object, err := b.get(ctx, key, offset)
	if err != nil {
		return nil, object, err
	}
	return &resuming{ctx: ctx, bucket: b, object: object, offset: offset, body: body}, object, nil
}

func (b *Bucket) get(ctx context.Context, key string, offset int64) (io.ReadCloser, bucket.Object, error) {
	c := &call{method: http.MethodGet, key: key}
	if offset > 0 {
		c.header = http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}}
	}
	resp, err := b.do(ctx, c)
	if statusOf(err) == http.StatusRequestedRangeNotSatisfiable { // The offset is at or past the end.
		resp, err = b.do(ctx, &call{method: http.MethodHead, key: key})
	} else if err == nil && offset > 0 && resp.StatusCode != http.StatusPartialContent {
		err = errors.Join(errors.New("the server ignores Range: use another"), resp.Body.Close())
	}
	if err != nil {
		return nil, bucket.Object{}, err
	}
	o := bucket.Object{Key: key, Size: resp.ContentLength, Version: versionOf(resp.Header.Get("ETag"))}
	o.Modified, _ = http.ParseTime(resp.Header.Get("Last-Modified")) // The time is only displayed.
	if _, whole, ok := strings.Cut(resp.Header.Get("Content-Range"), "/"); ok {
		o.Size, err = strconv.ParseInt(whole, 10, 64)
	}
	if err != nil || o.Size < 0 || o.Version == "" {
		return nil, bucket.Object{}, errors.Join(errNotS3, resp.Body.Close())
	}
	return resp.Body, o, nil
}

func versionOf(etag string) bucket.Version { return bucket.Version(strings.Trim(etag, `"`)) }

// page is a part of a listing.
type page struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key, ETag    string
		Size         int64
		LastModified time.Time
	}
}

// List implements [bucket.Bucket].
func (b *Bucket) List(ctx context.Context, prefix string, each func(bucket.Object) error) error {
	query := url.Values{"list-type": {"2"}, "encoding-type": {"url"}, "prefix": {b.prefix + prefix}}
	for {
		p, err := b.page(ctx, query)
		if err != nil {
			return err
		}
		for _, o := range p.Contents {
			if p.EncodingType == "url" {
				o.Key, err = url.QueryUnescape(o.Key)
			}
			if err != nil || !strings.HasPrefix(o.Key, b.prefix+prefix) {
				return errNotS3
			}
			if strings.HasSuffix(o.Key, "/") { // Some servers and consoles mark directories.
				continue
			}
			if err := each(bucket.Object{Key: o.Key[len(b.prefix):], Size: o.Size, Modified: o.LastModified, Version: versionOf(o.ETag)}); err != nil {
				return err
			}
		}
		if !p.IsTruncated {
			return nil
		}
		if p.NextContinuationToken == "" || p.NextContinuationToken == query.Get("continuation-token") {
			return errNotS3
		}
		query.Set("continuation-token", p.NextContinuationToken)
	}
}

// page returns one page of a listing. It repeats the request if the download stalls or breaks.
func (b *Bucket) page(ctx context.Context, query url.Values) (p page, _ error) {
	for resumes := 0; ; resumes++ {
		resp, err := b.do(ctx, &call{method: http.MethodGet, query: query})
		if err != nil {
			return p, err
		}
		text, err := io.ReadAll(io.LimitReader(resp.Body, maxPage))
		_ = resp.Body.Close() // The read has reported any error.
		switch {
		case err == nil && xml.Unmarshal(text, &p) != nil:
			return p, errNotS3
		case err == nil || resumes == maxResumes:
			return p, err
		}
	}
}

// Delete implements [bucket.Bucket].
func (b *Bucket) Delete(ctx context.Context, key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	resp, err := b.do(ctx, &call{method: http.MethodDelete, key: key})
	if errors.Is(err, bucket.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Tidy implements [bucket.Bucket]. Each object is sent in one request, of which the server keeps all or nothing.
func (*Bucket) Tidy(context.Context, string, time.Duration) error { return nil }
