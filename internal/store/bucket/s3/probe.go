package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// ErrUnconditional means that a server has no working conditional writes.
var ErrUnconditional = errors.New("the server lacks conditional writes (If-Match and If-None-Match), so two nodes could overwrite " +
	"each other's copies, and nothing is uploaded: upgrade it, or give another --bucket")

// reprobeAfter is how long to wait before probing a server that lacked conditional writes again.
const reprobeAfter = time.Minute

// etagForm is how a server wants an ETag written in If-Match.
type etagForm int

const (
	quoted etagForm = iota // as HTTP specifies
	bare                   // some versions of Ceph match only this
)

// header returns the headers for a condition, or nil for an unconditional write.
func (f etagForm) header(only bucket.Condition) http.Header {
	switch {
	case !only.Set:
		return nil
	case only.Version == "":
		return http.Header{"If-None-Match": {"*"}}
	case f == bare:
		return http.Header{"If-Match": {string(only.Version)}}
	}
	return http.Header{"If-Match": {`"` + string(only.Version) + `"`}}
}

// verdict is the outcome of a probe.
type verdict struct {
	form etagForm
	err  error
	at   time.Time
}

// answers reports whether v is recent enough for a caller that began to ask at
// the given time, so that no new probe is needed.
func (v *verdict) answers(asked time.Time) bool {
	if v == nil {
		return false
	}
	return v.err == nil || v.at.After(asked) || errors.Is(v.err, ErrUnconditional) && time.Since(v.at) < reprobeAfter
}

// Check verifies that the server accepts a write whose condition is met, and refuses a write whose condition is
// not. It writes and deletes one small object. After it has passed once, it makes no more requests.
func (b *Bucket) Check(ctx context.Context) error {
	_, err := b.learnForm(ctx)
	return err
}

// learnForm returns the server's ETag form, and probes the server if necessary.
// Callers that wait for the same probe share its outcome.
func (b *Bucket) learnForm(ctx context.Context) (etagForm, error) {
	asked := time.Now()
	if v := b.probed.Load(); v.answers(asked) {
		return v.form, v.err
	}
	select {
	case b.probing <- struct{}{}:
		defer func() { <-b.probing }()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
	if v := b.probed.Load(); v.answers(asked) {
		return v.form, v.err
	}
	form, err := b.probe(ctx)
	if ctx.Err() == nil {
		b.probed.Store(&verdict{form: form, err: err, at: time.Now()})
	}
	return form, err
}

func (b *Bucket) probe(ctx context.Context) (etagForm, error) {
	key := "probe-" + rand.Text()
	first, err := b.put(ctx, key, strings.NewReader("a"), 1, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = b.Delete(ctx, key) }() // If this fails, a one-byte object stays behind.

	form := quoted
	accepted, err := b.accepts(ctx, key, "b", form, first)
	if err == nil && !accepted {
		form = bare
		accepted, err = b.accepts(ctx, key, "b", form, first)
	}
	if err != nil {
		return 0, err
	}
	if !accepted {
		return 0, ErrUnconditional
	}
	// The object exists, and no longer has its first version, so neither of these conditions holds.
	for _, wrong := range []bucket.Version{first, ""} {
		if accepted, err := b.accepts(ctx, key, "c", form, wrong); err != nil {
			return 0, err
		} else if accepted {
			return 0, ErrUnconditional
		}
	}
	return form, nil
}

// accepts reports whether the server accepts a write on condition that the object has the given version.
func (b *Bucket) accepts(ctx context.Context, key, content string, form etagForm, version bucket.Version) (bool, error) {
	_, err := b.put(ctx, key, strings.NewReader(content), int64(len(content)), form.header(bucket.Unchanged(version)))
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, bucket.ErrChanged):
		return false, nil
	case statusOf(err) == http.StatusNotImplemented:
		return false, ErrUnconditional
	}
	return false, fmt.Errorf("try a conditional write: %w", err)
}
