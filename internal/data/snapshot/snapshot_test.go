package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/bucket/buckettest"
)

const instance name.ID = 1

var errRefused = errors.New("refused")

// meter is a real bucket that counts the chunks sent to it, and can refuse some keys.
type meter struct {
	bucket.Dir
	chunks  atomic.Int32
	refuses string
}

func (m *meter) Put(ctx context.Context, key string, content io.ReadSeeker, size int64, only bucket.Condition) (bucket.Version, error) {
	if m.refuses != "" && strings.Contains(key, m.refuses) {
		return "", errRefused
	}
	if strings.Contains(key, "/chunks/") {
		m.chunks.Add(1)
	}
	return m.Dir.Put(ctx, key, content, size, only)
}

// lab is a data directory and its repo.
type lab struct {
	*testing.T
	dir    string
	bucket *meter
	repo   *Repo
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{T: t, dir: t.TempDir(), bucket: &meter{Dir: bucket.Dir(t.TempDir())}}
	l.repo = l.open()
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) wantError(what string, got, want error) {
	l.Helper()
	if !errors.Is(got, want) {
		l.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (l *lab) open() *Repo {
	l.Helper()
	r, err := Open(l.Context(), l.bucket, instance)
	l.must(err)
	return r
}

func (l *lab) write(file, content string) {
	l.Helper()
	path := filepath.Join(l.dir, file)
	l.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o640)))
}

func (l *lab) take(kind Kind) Copy {
	l.Helper()
	c, err := l.repo.Take(l.Context(), CopyRequest{Dir: l.dir, Kind: kind})
	l.must(err)
	return c
}

func (l *lab) restore(c Copy) string {
	l.Helper()
	dir := l.TempDir()
	l.must(l.open().Restore(l.Context(), c, dir, false))
	return dir
}

// describe returns all that a copy keeps of each file.
func (l *lab) describe(dir string) map[string]string {
	l.Helper()
	all := make(map[string]string)
	l.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		at := strings.TrimPrefix(path, dir)
		if err == nil && info.Mode().Type() == fs.ModeSymlink {
			all[at], err = os.Readlink(path)
		} else if err == nil {
			content, _ := os.ReadFile(path) // A directory has none.
			all[at] = fmt.Sprint(info.Mode(), info.ModTime(), HashOf(content))
		}
		return err
	}))
	return all
}

func (l *lab) wantRestored(c Copy, want map[string]string) {
	l.Helper()
	if got := l.describe(l.restore(c)); !maps.Equal(got, want) {
		l.Errorf("restored:\n got %q\nwant %q", got, want)
	}
}

// objects returns the files of the bucket's objects.
func (l *lab) objects() (paths []string) {
	l.Helper()
	l.must(l.bucket.List(l.Context(), prefixOf(instance), func(o bucket.Object) error {
		paths = append(paths, filepath.Join(l.bucket.String(), o.Key))
		return nil
	}))
	return paths
}

func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.Read(content) // It never fails.
	return string(content)
}

func TestRestoreGivesBackFilesModesTimesAndLinks(t *testing.T) {
	l := newLab(t)
	l.write("empty", "")
	l.write("a b/c\n/large", noise(ChunkSize+1))
	l.write("hole", strings.Repeat("\x00", 2*ChunkSize))
	outside := filepath.Join(t.TempDir(), "outside")
	l.must(errors.Join(
		os.WriteFile(outside, []byte("not the app's"), 0o600), os.Symlink(outside, filepath.Join(l.dir, "link")),
		os.Mkdir(filepath.Join(l.dir, "bare"), 0o500), os.Chmod(filepath.Join(l.dir, "empty"), 0o555),
		syscall.Mkfifo(filepath.Join(l.dir, "pipe"), 0o600),
	))
	c := l.take(Asleep)
	if c.Files != 4 || c.Bytes != 3*ChunkSize+1 || l.bucket.chunks.Load() != 3 {
		t.Errorf("got %d files, %d bytes and %d chunks", c.Files, c.Bytes, l.bucket.chunks.Load())
	}
	top, err := os.Stat(l.dir)
	l.must(err)
	l.must(errors.Join(os.Remove(filepath.Join(l.dir, "pipe")), os.Chtimes(l.dir, time.Time{}, top.ModTime())))
	l.wantRestored(c, l.describe(l.dir))
}

func TestCopySendsOnlyTheChunksThatTheLastLacks(t *testing.T) {
	l := newLab(t)
	large := noise(3 * ChunkSize)
	l.write("large", large)
	first, was := l.take(Asleep), l.describe(l.dir)
	for _, step := range []struct {
		change func()
		chunks int32
	}{
		{func() {}, 0},
		{func() { l.write("large", large[:ChunkSize]+"12345678"+large[ChunkSize+8:]) }, 1},
		{func() { l.must(os.Rename(filepath.Join(l.dir, "large"), filepath.Join(l.dir, "moved"))) }, 0},
	} {
		l.bucket.chunks.Store(0)
		step.change()
		l.wantRestored(l.take(Manual), l.describe(l.dir))
		if l.bucket.chunks.Load() != step.chunks {
			t.Errorf("%d chunks were sent, want %d", l.bucket.chunks.Load(), step.chunks)
		}
	}
	l.wantRestored(first, was)
}

func TestCopyKeepsWhatAFailedOneHasSent(t *testing.T) {
	l := newLab(t)
	l.write("large", noise(10*ChunkSize))
	l.bucket.refuses = "/head"
	_, err := l.repo.Take(t.Context(), CopyRequest{Dir: l.dir, Kind: Asleep})
	l.wantError("the first copy", err, errRefused)
	l.bucket.refuses = ""
	l.bucket.chunks.Store(0)
	l.wantRestored(l.take(Asleep), l.describe(l.dir))
	if sent := l.bucket.chunks.Load(); sent >= listAfter {
		t.Errorf("%d chunks were sent again", sent)
	}
}

func TestChangeThatKeepsSizeAndTimeIsCopied(t *testing.T) {
	l := newLab(t)
	l.write("file", "old")
	path := filepath.Join(l.dir, "file")
	info, err := os.Stat(path)
	l.must(err)
	time.Sleep(2 * StampAge) // Otherwise the file would be read again in any case.
	before := l.take(Asleep)
	l.write("file", "new")
	l.must(os.Chtimes(path, time.Time{}, info.ModTime()))
	if changed, err := Changes(t.Context(), l.repo, before, l.repo, l.take(Asleep)); err != nil || !slices.Equal(changed, []string{"file"}) {
		t.Errorf("got the changes %q, %v", changed, err)
	}
}

func TestCopyThatFailsAtAnyStepLeavesTheLastAsItWas(t *testing.T) {
	l := newLab(t)
	l.write("file", "old")
	last, was := l.take(Asleep), l.describe(l.dir)
	l.write("file", "new")
	for _, l.bucket.refuses = range []string{"/chunks/", "/copies/", "/head"} {
		_, err := l.repo.Take(t.Context(), CopyRequest{Dir: l.dir, Kind: Asleep})
		l.wantError(l.bucket.refuses, err, errRefused)
		if got := l.open().PointAt(time.Time{}).Copy; got.ID != last.ID {
			t.Errorf("with %s refused, the latest is %+v", l.bucket.refuses, got)
		}
	}
	l.wantRestored(last, was)
	l.bucket.refuses = ""
	l.wantRestored(l.take(Asleep), l.describe(l.dir))
}

func TestAnyMissingOrCorruptObjectIsDamageThatAFreshCopyRepairs(t *testing.T) {
	l := newLab(t)
	l.write("one", "1")
	l.write("two", "2")
	c := l.take(Asleep)
	for _, path := range slices.DeleteFunc(l.objects(), func(path string) bool { return filepath.Base(path) == "head" }) {
		whole, err := os.ReadFile(path)
		l.must(err)
		for _, spoilt := range [][]byte{nil, whole[:len(whole)-1], encoder().EncodeAll([]byte("3"), nil)} {
			l.must(os.RemoveAll(path))
			if spoilt != nil {
				l.must(os.WriteFile(path, spoilt, 0o600))
			}
			l.wantError("verify "+path, l.repo.Verify(t.Context(), c), ErrDamaged)
			l.wantError("restore "+path, l.repo.Restore(t.Context(), c, t.TempDir(), false), ErrDamaged)
		}
	}
	repaired, err := l.repo.Take(t.Context(), CopyRequest{Dir: l.dir, Kind: Asleep, Afresh: true})
	l.must(err)
	l.wantRestored(repaired, l.describe(l.dir))
}

func TestHeadThatCannotBeReadIsNeverTakenForNone(t *testing.T) {
	l := newLab(t)
	l.take(Asleep)
	for text, want := range map[string]string{"": "damaged", `{"format": 1`: "damaged", "{}": "damaged", `{"format": 3}`: "newer torpor"} {
		l.must(os.WriteFile(filepath.Join(l.bucket.String(), prefixOf(instance), "head"), []byte(text), 0o600))
		if _, err := Open(t.Context(), l.bucket, instance); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLaterEpochFencesOffEveryWriteOfAnEarlier(t *testing.T) {
	l := newLab(t)
	ctx := t.Context()
	l.must(l.repo.Claim(ctx, 1))
	l.write("file", "old")
	first := l.take(Manual)
	l.must(l.repo.Drop(ctx, l.take(Manual).ID)) // A sweep is now due.
	old := l.repo
	l.repo = l.open()
	l.must(l.repo.Claim(ctx, 2))
	l.write("file", "new")
	second, want := l.take(Asleep), l.describe(l.dir)

	l.write("file", "late")
	_, err := old.Take(ctx, CopyRequest{Dir: l.dir, Kind: Asleep})
	l.wantError("a copy", err, ErrSuperseded)
	_, _, err = old.BeginStream(ctx, rollout.DataVersion{}, false)
	l.wantError("a stream", err, ErrSuperseded)
	l.wantError("a drop", old.Drop(ctx, first.ID), ErrSuperseded)
	l.wantError("a sweep", old.Sweep(ctx), ErrSuperseded)
	l.wantError("a claim", l.open().Claim(ctx, 1), ErrSuperseded)

	if got := l.open().Copies(); len(got) != 2 || got[0].Epoch != 1 || got[1].Epoch != 2 {
		t.Errorf("got the copies %+v", got)
	}
	l.wantRestored(second, want)
}

func TestOneOfTwoClaimsOnTheSameHeadWins(t *testing.T) {
	l := newLab(t)
	for epoch := range uint64(5) {
		results := make(chan error)
		for _, r := range []*Repo{l.open(), l.open()} {
			go func() { results <- r.Claim(t.Context(), epoch+1) }()
		}
		if a, b := <-results, <-results; (a == nil) == (b == nil) || !errors.Is(errors.Join(a, b), ErrSuperseded) {
			t.Fatalf("got %v and %v", a, b)
		}
	}
}

func TestImportedCopyCanBeRestoredButIsNotTheLatest(t *testing.T) {
	l := newLab(t)
	l.write("file", "latest")
	latest := l.take(Asleep)
	other, err := Open(t.Context(), bucket.Dir(t.TempDir()), instance)
	l.must(err)
	l.write("file", "snapshot")
	c, err := other.Take(t.Context(), CopyRequest{Dir: l.dir, Kind: Manual})
	l.must(err)
	l.must(errors.Join(l.repo.Import(t.Context(), other, c), l.repo.Import(t.Context(), other, c)))
	if copies := l.repo.Copies(); len(copies) != 2 || l.repo.PointAt(time.Time{}).Copy.ID != latest.ID {
		t.Fatalf("got the copies %+v", copies)
	}
	l.wantRestored(l.repo.Copies()[1], l.describe(l.dir))
}

func TestSweepDeletesOnlyWhatNothingNeeds(t *testing.T) {
	l := newLab(t)
	l.write("shared", "shared")
	l.write("file", "kept")
	kept, want := l.take(Manual), l.describe(l.dir)
	log := l.begin()
	draft := log.NewDraft(t.Context(), never)
	streamed := &Change{File: File{Path: []byte("streamed"), Size: 1}}
	streamed.Edit(0, Edit{Hash: draft.AddChunk([]byte("x"))})
	l.must(draft.Commit(t.Context(), []*Change{streamed}, time.Now()))
	before := l.objects()
	l.write("file", "dropped")
	l.must(errors.Join(l.repo.Drop(t.Context(), l.take(Manual).ID), l.repo.Sweep(t.Context()))) // That copy has ended the stream.
	if got := l.objects(); !slices.Equal(got, before) {
		t.Errorf("objects:\n got %q\nwant %q", got, before)
	}
	l.wantRestored(kept, want)
	l.must(Delete(t.Context(), l.bucket, instance))
	if l.objects() != nil {
		t.Errorf("%q outlived the instance", l.objects())
	}
}

func TestSweepDeletesWhatAKilledWriterLeft(t *testing.T) {
	l := newLab(t)
	draft := buckettest.LeaveDraft(t, l.bucket.Dir, prefixOf(instance), time.Now().Add(-2*bucket.AbandonedAfter))
	l.must(errors.Join(l.repo.Drop(t.Context(), l.take(Manual).ID), l.repo.Sweep(t.Context())))
	_, err := os.Stat(draft)
	l.wantError("a look for the draft", err, os.ErrNotExist)
}

// interrupted is a bucket that calls meanwhile before each deletion.
type interrupted struct {
	bucket.Bucket
	meanwhile func()
}

func (b interrupted) Delete(ctx context.Context, key string) error {
	b.meanwhile()
	return b.Bucket.Delete(ctx, key)
}

func TestSweepSparesAnAsideCopyThatAnotherNodeAddsMeanwhile(t *testing.T) {
	l := newLab(t)
	l.write("file", "in both copies")
	dropped := l.take(Aside)
	var added Copy
	sweeper, err := Open(t.Context(), interrupted{Bucket: l.bucket, meanwhile: sync.OnceFunc(func() {
		l.repo = l.open()
		added = l.take(Aside)
	})}, instance)
	l.must(err)
	l.must(errors.Join(sweeper.Drop(t.Context(), dropped.ID), sweeper.Sweep(t.Context())))
	l.wantRestored(added, l.describe(l.dir))

	before := l.objects()
	l.must(errors.Join(l.repo.Drop(t.Context(), l.take(Aside).ID), l.repo.Sweep(t.Context())))
	if got := l.objects(); !slices.Equal(got, before) {
		t.Errorf("objects after another sweep:\n got %q\nwant %q", got, before)
	}
}

func TestFailedTriesAtAnAsideCopyLeaveNothingBehind(t *testing.T) {
	l := newLab(t)
	l.write("file", "one chunk")
	request := CopyRequest{Dir: l.dir, Kind: Aside, At: time.Now()}
	l.bucket.refuses = "head"
	for range 3 {
		_, err := l.repo.Take(t.Context(), request)
		l.wantError("a try", err, errRefused)
	}
	l.bucket.refuses = ""
	c, err := l.repo.Take(t.Context(), request)
	l.must(err)
	if got := l.objects(); len(got) != 3 {
		t.Errorf("got the objects %q, want a head, a list of files and a chunk", got)
	}
	_, err = l.repo.Take(t.Context(), request)
	l.must(err)
	l.wantRestored(c, l.describe(l.dir))
}
