package s3

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/backoff"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// A call is abandoned after maxTries failed tries, or after maxSlowTries tries
	// that each lasted at least the stall timeout.
	maxTries     = 5
	maxSlowTries = 3
	// The pause between tries doubles from firstPause. If the server is throttling, it doubles
	// from throttlePause instead, because R2 accepts one write a second to a key.
	firstPause    = 100 * time.Millisecond
	throttlePause = time.Second
	// maxPauses limits the sum of one call's pauses. If a server asks for a longer wait, the call fails.
	maxPauses = 20 * time.Second
	// maxResumes is how many times one download may stall or break.
	maxResumes = 2
)

// do makes a call and returns its successful response. It retries after transient failures.
func (b *Bucket) do(ctx context.Context, c *call) (*http.Response, error) {
	var paused time.Duration
	slowTries := 0
	for tries := 1; ; tries++ {
		began := time.Now()
		resp, err := b.try(ctx, c)
		status := statusOf(err)
		if err == nil || !isTransient(status) {
			return resp, err
		}
		if time.Since(began) >= b.timeout {
			slowTries++
		}
		pause := pauseAfter(err, tries)
		paused += pause
		if tries == maxTries || slowTries == maxSlowTries || paused > maxPauses {
			return nil, err
		}
		c.inDoubt = c.inDoubt || mayHaveLanded(err)
		if wait.For(ctx, pause) != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// isTransient reports whether a try that failed with this status is worth
// repeating. Zero means that there was no response.
func isTransient(status int) bool {
	switch status {
	case 0, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// mayHaveLanded reports whether a try that failed with err may nevertheless have taken effect.
func mayHaveLanded(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return !refused || r.status != http.StatusConflict && !r.isThrottle()
}

// pauseAfter returns how long to wait after a number of tries, the last of which failed with err.
func pauseAfter(err error, tries int) time.Duration {
	pause := backoff.Nth(tries-1, firstPause, maxPauses)
	if r, refused := errors.AsType[*refusal](err); refused {
		if r.isThrottle() {
			pause = backoff.Nth(tries-1, throttlePause, maxPauses)
		}
		pause = max(pause, r.retryAfter)
	}
	return pause + rand.N(pause/8) // The jitter keeps calls that failed together from retrying together.
}

// retryAfter reads a Retry-After header, which holds either seconds or a date.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(time.Until(at), time.Hour)
	}
	return 0
}

// resuming reads an object's content. If the download fails, it requests the remainder.
type resuming struct {
	ctx     context.Context
	bucket  *Bucket
	object  bucket.Object
	offset  int64 // of the next byte
	body    io.ReadCloser
	resumes int
}

func (r *resuming) Read(p []byte) (int, error) {
	for {
		n, err := r.body.Read(p)
		r.offset += int64(n)
		if err == nil || errors.Is(err, io.EOF) || !r.resume() {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
	}
}

// resume requests the remainder, and reports whether it got the same version of the object.
func (r *resuming) resume() bool {
	if r.resumes == maxResumes {
		return false
	}
	r.resumes++
	body, object, err := r.bucket.get(r.ctx, r.object.Key, r.offset)
	if err != nil {
		return false
	}
	if object.Version != r.object.Version {
		_ = body.Close() // The caller reports the original failure.
		return false
	}
	_ = r.body.Close() // The old body has failed already.
	r.body = body
	return true
}

func (r *resuming) Close() error { return r.body.Close() }
