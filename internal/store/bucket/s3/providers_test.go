package s3_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/s3"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func replace(t *testing.T, b bucket.Bucket, key, content string, version bucket.Version) (bucket.Version, error) {
	return b.Put(t.Context(), key, strings.NewReader(content), int64(len(content)), bucket.Unchanged(version))
}

func TestConditionsWorkWithEachProvidersWays(t *testing.T) {
	t.Parallel()
	for provider, fault := range map[string]s3test.Fault{"Ceph": s3test.BareETags, "R2": s3test.OneWriteASecond, "Object Lock": s3test.ObjectLock} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			s := s3test.New(t)
			s.Set(fault)
			b := open(t, s.URL(), s.Getenv)
			first, err := create(t, b, "head")
			check.OK(t, err)
			_, err = replace(t, b, "head", "second", first)
			check.OK(t, err)
			if _, err := replace(t, b, "head", "stale", first); !errors.Is(err, bucket.ErrChanged) {
				t.Errorf("a stale write: got %v, want %v", err, bucket.ErrChanged)
			}
			if content, _, err := bucket.Read(t.Context(), b, "head", 10); string(content) != "second" {
				t.Errorf("the object holds %q (%v)", content, err)
			}
		})
	}
}

func TestNothingIsUploadedToAServerWithoutConditionalWrites(t *testing.T) {
	t.Parallel()
	s := s3test.New(t)
	for _, fault := range []s3test.Fault{s3test.Unconditional, s3test.NotImplemented, s3test.NoETagMatches} {
		s.Set(fault)
		b := open(t, s.URL(), s.Getenv)
		if err := b.Check(t.Context()); !errors.Is(err, s3.ErrUnconditional) {
			t.Errorf("fault %d: got %v, want %v", fault, err, s3.ErrUnconditional)
		}
		before, _ := s.Writes()
		_, err := b.Put(t.Context(), "chunk", strings.NewReader("x"), 1, bucket.Condition{})
		wantError(t, err, "lacks conditional writes")
		if after, _ := s.Writes(); after != before {
			t.Errorf("fault %d: %d more writes were sent", fault, after-before)
		}
		check.OK(t, b.List(t.Context(), "", func(o bucket.Object) error { return errors.New(o.Key + " was left behind") }))
	}
}

func TestOneRequestThatStallsOrBreaksFailsNothing(t *testing.T) {
	t.Parallel()
	s := s3test.New(t)
	b := open(t, s.URL(), s.Getenv)
	check.OK(t, b.Check(t.Context()))
	b.SetPatience(2 * time.Second)
	content := bytes.Repeat([]byte(rand.Text()), 10_000)
	through := func(fault s3test.Fault, call func() error) {
		t.Helper()
		s.Set(fault)
		check.OK(t, call())
		if s.Fault() != s3test.Healthy {
			t.Errorf("fault %d did not strike", fault)
		}
	}
	through(s3test.StallOnce, func() error { _, err := replace(t, b, "dir/a", string(content), ""); return err })
	var got []byte
	through(s3test.BreakOnce, func() (err error) { got, _, err = bucket.Read(t.Context(), b, "dir/a", 1<<20); return err })
	if !bytes.Equal(got, content) {
		t.Error("the download that was resumed differs from the object")
	}
	listed := 0
	through(s3test.BreakOnce, func() error { return b.List(t.Context(), "dir/", func(bucket.Object) error { listed++; return nil }) })
	if listed != 1 {
		t.Errorf("listed %d objects, want 1", listed)
	}
	began := time.Now()
	through(s3test.BusyOnce, func() error { return b.Delete(t.Context(), "dir/a") })
	if waited := time.Since(began); waited < 2*time.Second {
		t.Errorf("tried again after %s, though the server asked for 2s", waited)
	}
}

func TestServerThatAsksForALongWaitGetsNoFurtherTry(t *testing.T) {
	t.Parallel()
	for _, after := range []string{"3600", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)} {
		var tries atomic.Int32
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			tries.Add(1)
			w.Header().Set("Retry-After", after)
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		wantError(t, open(t, "s3://torpor?endpoint="+s.URL, someKeys).Delete(t.Context(), "a"), "fewer requests")
		s.Close()
		if tries.Load() != 1 {
			t.Errorf("Retry-After %s: got %d tries, want 1", after, tries.Load())
		}
	}
}

func TestServersMessageIsShownShortAndWithoutCredentials(t *testing.T) {
	t.Parallel()
	s := s3test.New(t)
	s.Set(s3test.Talkative)
	err := open(t, s.URL(), s.Getenv).Check(t.Context())
	wantError(t, err, "Billing is overdue.")
	wantError(t, err, "Credential=***/")
	wantError(t, err, "Signature=***")
	if text := err.Error(); len(text) > 400 || strings.ContainsAny(text, "\\\n\u009b\u202e") {
		t.Errorf("the error is long, or has control characters: %q", text)
	}
}
