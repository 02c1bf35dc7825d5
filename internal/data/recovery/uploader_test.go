package recovery

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// newUploader returns the uploader of a new state, and its bucket.
func newUploader(t *testing.T) (*Uploader, place) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	s, err := statedir.Open(t.Context(), statedir.Dir(filepath.Join(t.TempDir(), "state")))
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, s.Close()) })
	check.OK(t, EnsureKey(s))
	store, err := sqlite.Open(t.Context(), s.Catalog())
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, store.Close()) })
	j, err := journal.Open(t.Context(), s.Journal(), journal.Limits{Age: time.Hour, Count: 100}, log)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, j.Close()) })
	b := bucket.Dir(t.TempDir())
	return NewUploader(Config{Bucket: NewGuard(b, s), State: s, Catalog: store, Journal: j, Log: log}), placeOf(b, s.Recovery().Key)
}

// assertSame checks that the bucket has what a reader of the whole state finds, and returns its head.
func assertSame(t *testing.T, u *Uploader, p place) head {
	t.Helper()
	h, _, err := p.readHead(t.Context())
	check.OK(t, err)
	got, err := p.readRecords(t.Context(), h)
	check.OK(t, err)
	records, err := (&reader{cfg: u.cfg}).read(t.Context())
	check.OK(t, err)
	want := make(map[string][]byte)
	for _, r := range records {
		want[r.Key] = r.Value
	}
	if !maps.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("the bucket's %d records differ from the node's %d", len(got), len(want))
	}
	return h
}

func TestCopyFollowsChangesAndDeletionsAndStaysBounded(t *testing.T) {
	u, p := newUploader(t)
	for round := range 2 * maxAddedParts {
		large := bytes.Repeat([]byte{byte(round)}, maxRecent*(round%4)/2+1)
		_, err := u.cfg.Catalog.Commit(t.Context(), catalog.Guard{Key: "absent"}, []catalog.Write{
			{Key: "large", Value: large}, {Key: fmt.Sprint("entry", round), Value: []byte("x")}, {Key: fmt.Sprint("entry", round-3)},
		})
		check.OK(t, err)
		timer := journal.Timer{Kind: journal.Once, Name: "later", At: int64(round)}
		check.OK(t, u.cfg.Journal.Append(journal.Entry{Timers: []journal.TimerChange{{Instance: name.ID(round + 10), Timer: timer}}}))
		check.OK(t, u.cfg.Journal.Forget(t.Context(), []name.ID{name.ID(round + 8)}))
		check.OK(t, u.cfg.Journal.SetAutosleep(t.Context(), journal.Autosleep{Sleep: round%2 == 0}))
		check.OK(t, u.Flush(t.Context()))
		assertSame(t, u, p)
	}
	draft := buckettest.LeaveDraft(t, p.bucket.(bucket.Dir), p.dir(), time.Now().Add(-2*bucket.AbandonedAfter))
	u.upload.maxParts = 1 // The next upload finds that it has added too many.
	check.OK(t, u.Flush(t.Context()))
	check.Equal(t, "a killed writer's draft is left", check.Exists(draft), false)
	stored := 0
	check.OK(t, p.bucket.List(t.Context(), p.partsDir(), func(bucket.Object) error { stored++; return nil }))
	if h := assertSame(t, u, p); len(h.Parts) != 1 || stored != 1 {
		t.Errorf("the head lists %d parts and the bucket has %d, want 1 of each", len(h.Parts), stored)
	}
}

func TestHeadThatIsDamagedOrLostIsWrittenAfreshAtTheNextChange(t *testing.T) {
	u, p := newUploader(t)
	path := filepath.Join(p.bucket.String(), p.headKey())
	for round, spoil := range []func() error{
		func() error { return os.WriteFile(path, []byte("junk"), 0o600) },
		func() error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		check.OK(t, u.Flush(t.Context()))
		check.OK(t, spoil())
		check.OK(t, u.cfg.Journal.AddUser(t.Context(), name.App(fmt.Sprint("app", round)), 40_000+round))
		check.OK(t, u.Flush(t.Context()))
		assertSame(t, u, p)
	}
}

func TestOlderDiskUploadsNothingOverALaterStateThoughTheCatalogIsTheSame(t *testing.T) {
	u, p := newUploader(t)
	check.OK(t, u.Flush(t.Context()))
	check.OK(t, NewUploader(u.cfg).Flush(t.Context())) // A restart on the same disk.

	image := u.cfg.State.Recovery()
	image.Until = image.Until.Add(-time.Hour)
	check.OK(t, u.cfg.State.SetRecovery(image))
	_, before, err := p.readHead(t.Context())
	check.OK(t, err)
	failure := NewUploader(u.cfg).Flush(t.Context())
	if _, after, _ := p.readHead(t.Context()); !errors.Is(failure, ErrBehind) || after != before {
		t.Errorf("got %v; the head has changed: %v", failure, after != before)
	}
}

func TestDirectoryOnTheDiskIsUsedThoughTheRecordsSayThatItWasParked(t *testing.T) {
	h := &adoptee{id: 1, name: "blog", replicates: true, records: &journal.InstanceExport{Parked: true}}
	r := Request{Bucket: bucket.Dir(t.TempDir())}
	if with, without := r.copyStateOf(h, true), r.copyStateOf(h, false); with.Parked || !with.Dirty || !without.Parked {
		t.Errorf("got %+v with a directory, and %+v without", with, without)
	}
}
