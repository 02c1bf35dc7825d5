package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"
)

const (
	// stallTimeout is how long a request may make no progress.
	stallTimeout = 5 * time.Second

	emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// call is a request that can be sent again.
type call struct {
	method string
	key    string // empty for the bucket itself
	query  url.Values
	header http.Header

	content     io.ReadSeeker
	start, size int64
	hash        string // the content's SHA-256, in hex
	md5         string // the content's MD5, in base64

	inDoubt bool // a failed try may have taken effect
}

func (b *Bucket) try(ctx context.Context, c *call) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &watchdog{ctx: ctx, cancel: cancel, timeout: b.timeout, timer: time.AfterFunc(b.timeout, func() { cancel(b.tooSlow()) })}
	defer w.timer.Stop()
	req := b.sign(ctx, c)
	if c.size > 0 {
		if _, err := c.content.Seek(c.start, io.SeekStart); err != nil {
			cancel(nil)
			return nil, err
		}
		body := &upload{watchdog: w, content: io.LimitReader(c.content, c.size)}
		defer body.detach()
		req.Body, req.ContentLength = io.NopCloser(body), c.size
	}
	resp, err := b.transport.RoundTrip(req) // No redirect is followed.
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), b.unreachable(err))
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer func() { _ = resp.Body.Close(); cancel(nil) }()
		return nil, b.refusalOf(resp)
	}
	resp.Body = &download{watchdog: w, body: resp.Body}
	return resp, nil
}

func (b *Bucket) sign(ctx context.Context, c *call) *http.Request {
	u := b.base
	if c.key != "" {
		u.Path += "/" + b.prefix + c.key
	}
	u.Path = cmp.Or(u.Path, "/")
	u.RawPath, u.RawQuery = s3utils.EncodePath(u.Path), s3utils.QueryEncode(c.query)
	req := http.Request{Method: c.method, URL: &u, Host: u.Host, Header: http.Header{"X-Amz-Content-Sha256": {cmp.Or(c.hash, emptyHash)}}}
	if c.md5 != "" {
		req.Header.Set("Content-Md5", c.md5)
	}
	signed := signer.SignV4(req, b.keys.id, b.keys.secret, b.keys.token, b.region)
	maps.Copy(signed.Header, c.header) // Only the host and Amazon's own headers need signing.
	return signed.WithContext(ctx)
}

// watchdog cancels a request that has made no progress for the timeout.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	timer   *time.Timer
}

// upload is a request's body. Each read counts as progress.
type upload struct {
	*watchdog
	mu      sync.Mutex // guards content
	content io.Reader
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.content == nil {
		return 0, errors.New("the request is over")
	}
	u.timer.Reset(u.timeout)
	return u.content.Read(p)
}

// detach stops further reads of the content. A transport may go on reading a body after RoundTrip has returned.
func (u *upload) detach() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.content = nil
}

// download is a response's body. Only time spent inside Read counts towards the timeout.
type download struct {
	*watchdog
	body io.ReadCloser
}

func (d *download) Read(p []byte) (int, error) {
	d.timer.Reset(d.timeout)
	defer d.timer.Stop()
	n, err := d.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(d.ctx), err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.body.Close()
}
