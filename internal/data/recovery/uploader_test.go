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
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newUploader returns the uploader of a new state, and its bucket.
func newUploader(t *testing.T) (*Uploader, place) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	s, err := statedir.Open(t.Context(), statedir.Dir(filepath.Join(t.TempDir(), "state")))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	must(t, EnsureKey(s))
	store, err := sqlite.Open(t.Context(), s.Catalog())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	j, err := journal.Open(t.Context(), s.Journal(), journal.Limits{Age: time.Hour, Count: 100}, log)
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })
	b := bucket.Dir(t.TempDir())
	return NewUploader(Config{Bucket: NewGuard(b, s), State: s, Catalog: store, Journal: j, Log: log}), placeOf(b, s.Recovery().Key)
}

// assertSame checks that the bucket has what a reader of the whole state finds, and returns its head.
func assertSame(t *testing.T, u *Uploader, p place) head {
	t.Helper()
	h, _, err := p.readHead(t.Context())
	must(t, err)
	got, err := p.readRecords(t.Context(), h)
	must(t, err)
	records, err := (&reader{cfg: u.cfg}).read(t.Context())
	must(t, err)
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
		must(t, err)
		timer := journal.Timer{Kind: journal.Once, Name: "later", At: int64(round)}
		must(t, u.cfg.Journal.Append(journal.Entry{Timers: []journal.TimerChange{{Instance: name.ID(round + 10), Timer: timer}}}))
		must(t, u.cfg.Journal.Forget(t.Context(), []name.ID{name.ID(round + 8)}))
		must(t, u.cfg.Journal.SetAutosleep(t.Context(), journal.Autosleep{Sleep: round%2 == 0}))
		must(t, u.Flush(t.Context()))
		assertSame(t, u, p)
	}
	u.upload.maxParts = 1 // The next upload finds that it has added too many.
	must(t, u.Flush(t.Context()))
	stored := 0
	must(t, p.bucket.List(t.Context(), p.partsDir(), func(bucket.Object) error { stored++; return nil }))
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
		must(t, u.Flush(t.Context()))
		must(t, spoil())
		must(t, u.cfg.Journal.AddUser(t.Context(), name.App(fmt.Sprint("app", round)), 40_000+round))
		must(t, u.Flush(t.Context()))
		assertSame(t, u, p)
	}
}

func TestOlderDiskUploadsNothingOverALaterStateThoughTheCatalogIsTheSame(t *testing.T) {
	u, p := newUploader(t)
	must(t, u.Flush(t.Context()))
	must(t, NewUploader(u.cfg).Flush(t.Context())) // A restart on the same disk.

	image := u.cfg.State.Recovery()
	image.Until = image.Until.Add(-time.Hour)
	must(t, u.cfg.State.SetRecovery(image))
	_, before, err := p.readHead(t.Context())
	must(t, err)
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
