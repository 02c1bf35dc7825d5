// Package buckettest tests an implementation of [bucket.Bucket] against the contract.
package buckettest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/store/bucket"
)

// Run tests an empty bucket.
func Run(t *testing.T, b bucket.Bucket) {
	for name, test := range map[string]func(suite){
		"objects are read from any offset": suite.offsets,
		"a missing object is not found":    suite.missing,
		"a short write stores nothing":     suite.short,
		"conditions are checked":           suite.conditions,
		"one of racing writers wins":       suite.races,
		"a long listing is whole":          suite.listing,
		"odd keys come back as they went":  suite.oddKeys,
		"no key leads out of the bucket":   suite.badKeys,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, b}) })
	}
}

type suite struct {
	*testing.T
	b bucket.Bucket
}

func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) put(key, content string, only bucket.Condition) (bucket.Version, error) {
	return s.b.Put(s.Context(), key, strings.NewReader(content), int64(len(content)), only)
}

func (s suite) keys(prefix string) (keys []string) {
	s.must(s.b.List(s.Context(), prefix, func(o bucket.Object) error { keys = append(keys, o.Key); return nil }))
	slices.Sort(keys)
	return keys
}

func (s suite) offsets() {
	for _, size := range []int64{0, 1, 1000, 20 << 20} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		version, err := s.put("offsets/a", string(content), bucket.Condition{})
		s.must(err)
		for _, offset := range []int64{0, size / 2, size, size + 1} {
			r, object, err := s.b.Get(s.Context(), "offsets/a", offset)
			s.must(err)
			got, err := io.ReadAll(r)
			s.must(errors.Join(err, r.Close()))
			if !bytes.Equal(got, content[min(offset, size):]) || object.Size != size || object.Version != version || object.Modified.IsZero() {
				s.Errorf("%d bytes of version %s, from %d: got %d bytes of %+v", size, version, offset, len(got), object)
			}
		}
	}
}

func (s suite) missing() {
	_, err := s.put("missing/a", "x", bucket.Condition{})
	s.must(errors.Join(err, s.b.Delete(s.Context(), "missing/a"), s.b.Delete(s.Context(), "missing/a")))
	if _, _, err := s.b.Get(s.Context(), "missing/a", 0); !errors.Is(err, bucket.ErrNotFound) || s.keys("missing/") != nil {
		s.Errorf("got %v and the keys %q", err, s.keys("missing/"))
	}
}

func (s suite) short() {
	if _, err := s.b.Put(s.Context(), "short/a", strings.NewReader("x"), 2, bucket.Condition{}); err == nil || s.keys("short/") != nil {
		s.Errorf("got %v and the keys %q", err, s.keys("short/"))
	}
}

func (s suite) conditions() {
	first, err := s.put("conditions/a", "1", bucket.Unchanged(""))
	s.must(err)
	second, err := s.put("conditions/a", "2", bucket.Unchanged(first))
	s.must(err)
	for _, stale := range []struct {
		key     string
		version bucket.Version
	}{{"conditions/a", ""}, {"conditions/a", first}, {"conditions/b", second}} {
		if _, err := s.put(stale.key, "3", bucket.Unchanged(stale.version)); !errors.Is(err, bucket.ErrChanged) {
			s.Errorf("%+v: got %v", stale, err)
		}
	}
	if got, version, err := bucket.Read(s.Context(), s.b, "conditions/a", 1); string(got) != "2" || version != second {
		s.Errorf("got %q, %s, %v", got, version, err)
	}
}

func (s suite) races() {
	var version bucket.Version
	for round := range 10 {
		var writers errgroup.Group
		var winners atomic.Int32
		for n := range 8 {
			writers.Go(func() error {
				_, err := s.put("races/a", fmt.Sprint(round, n), bucket.Unchanged(version))
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, bucket.ErrChanged) {
					return err
				}
				return nil
			})
		}
		err := writers.Wait()
		if err != nil || winners.Load() != 1 {
			s.Fatalf("round %d had %d winners: %v", round, winners.Load(), err)
		}
		_, version, err = bucket.Read(s.Context(), s.b, "races/a", 100)
		s.must(err)
	}
}

func (s suite) fill(keys []string) {
	var writers errgroup.Group
	writers.SetLimit(8)
	for _, key := range keys {
		writers.Go(func() error { _, err := s.put(key, key, bucket.Condition{}); return err })
	}
	s.must(writers.Wait())
}

func (s suite) listing() {
	var want []string
	for n := range 1010 {
		want = append(want, fmt.Sprintf("listing/%d/%04d", n/500, n))
	}
	s.fill(append([]string{"listing-beside/a"}, want...))
	if got := s.keys("listing/"); !slices.Equal(got, want) {
		s.Errorf("got %d keys, want %d", len(got), len(want))
	}
	if err := s.b.List(s.Context(), "listing/", func(bucket.Object) error { return io.EOF }); !errors.Is(err, io.EOF) {
		s.Errorf("the callback's error became %v", err)
	}
}

func (s suite) oddKeys() {
	want := []string{"o d+d/a b", "o d+d/a+b", "o d+d/a%20b", "o d+d/é☃", "o d+d/?x=1&y#z", `o d+d/<'">`, "o d+d/.a/~*:;=@"}
	slices.Sort(want)
	s.fill(want)
	if got := s.keys("o d+d/"); !slices.Equal(got, want) {
		s.Errorf("got %q, want %q", got, want)
	}
	for _, key := range want {
		if got, _, err := bucket.Read(s.Context(), s.b, key, 100); string(got) != key {
			s.Errorf("%q holds %q: %v", key, got, err)
		}
	}
	if err := bucket.DeleteAll(s.Context(), s.b, "o d+d/"); err != nil || s.keys("o d+d/") != nil {
		s.Errorf("%q are left: %v", s.keys("o d+d/"), err)
	}
}

func (s suite) badKeys() {
	for _, key := range []string{"", "../a", "/a", "a/../../b"} {
		if _, err := s.put(key, "x", bucket.Condition{}); err == nil {
			s.Errorf("%q was taken", key)
		}
	}
}
