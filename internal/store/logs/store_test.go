package logs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	blog name.ID = 1
	shop name.ID = 2

	// A text of this width makes a record of 100 bytes.
	width = 60
)

var (
	roomy = Limits{Instance: 20 << 20, Node: 2 << 30}
	// tight fits ten records in a file.
	tight = Limits{Instance: 4000, Node: 2 << 30}
)

func openStore(t *testing.T, dir string, limits Limits) *Store {
	s, err := Open(dir, limits)
	check.OK(t, err)
	t.Cleanup(func() {
		check.OK(t, s.Close())
		if len(s.inUse) != 0 {
			t.Errorf("%d logs are still held in memory", len(s.inUse))
		}
	})
	return s
}

func write(t *testing.T, s *Store, instance name.ID, texts ...string) {
	t.Helper()
	var lines []Line
	for _, text := range texts {
		lines = append(lines, Line{At: noon, Source: App, Text: text})
	}
	if err := s.Append(instance, lines); err != nil {
		t.Error(err)
	}
}

func textsOf(lines []Line) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

func read(t *testing.T, s *Store, instance name.ID, last int) (texts []string) {
	t.Helper()
	check.OK(t, s.Read(t.Context(), instance, last, false, func(lines []Line) error {
		texts = append(texts, textsOf(lines)...)
		return nil
	}))
	return texts
}

// follow follows a log inside a synctest bubble. The function it returns takes
// all that the follower has to give; between its calls the follower is stalled.
func follow(t *testing.T, s *Store, instance name.ID, last int) func() []string {
	batches := make(chan []Line)
	var follower sync.WaitGroup
	t.Cleanup(follower.Wait)
	follower.Go(func() {
		err := s.Read(t.Context(), instance, last, true, func(lines []Line) error {
			select {
			case batches <- lines:
			case <-t.Context().Done():
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	})
	synctest.Wait()
	return func() (texts []string) {
		for {
			synctest.Wait()
			select {
			case lines := <-batches:
				texts = append(texts, textsOf(lines)...)
			default:
				return texts
			}
		}
	}
}

func TestLogIsPrivatePlainText(t *testing.T) {
	s := openStore(t, filepath.Join(t.TempDir(), "logs"), roomy)
	lines := []Line{
		{At: noon, Launch: 0xab, Release: 7, Source: App, Text: "  listening on :80"},
		{At: noon, Source: Node, Text: "asleep"},
	}
	check.OK(t, s.Append(blog, lines))

	path := filepath.Join(s.dir, "0000000000000001.0.log")
	data, err := os.ReadFile(path)
	check.OK(t, err)
	want := "2020-03-01T12:00:00.000000005Z 00000000000000ab v7 app   listening on :80\n" +
		"2020-03-01T12:00:00.000000005Z - - torpor asleep\n"
	if string(data) != want {
		t.Errorf("got %q, want %q", data, want)
	}
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}
	if got, err := s.Tail(blog, 5); err != nil || !slices.Equal(got, lines) {
		t.Errorf("got %v, %v; want %v", got, err, lines)
	}
}

func TestNewlinesAndLongTextsMakeSeveralLines(t *testing.T) {
	s := openStore(t, t.TempDir(), roomy)
	full := strings.Repeat("x", maxText)
	write(t, s, blog, "a\n\nb\r\n", "", full+"y")
	wantTexts(t, read(t, s, blog, -1), "a", "", "b", "", full, "y")
}

func TestMistakesAreRefused(t *testing.T) {
	if _, err := Open(t.TempDir(), Limits{Node: 1}); err == nil {
		t.Error("opened a store with no instance limit")
	}
	err := openStore(t, t.TempDir(), roomy).Append(blog, []Line{{Text: "whose?"}})
	if want := `append to log 0000000000000001: unknown source ""`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestLastLinesSpanBatchesAndFiles(t *testing.T) {
	s := openStore(t, t.TempDir(), Limits{Instance: 800_000, Node: roomy.Node})
	all := numbered(0, 5000, width)
	write(t, s, blog, all...)
	for _, last := range []int{0, 1, 655, 656, 1000, 1001, 3000, 4999, 5000, 5001} {
		wantTexts(t, read(t, s, blog, last), all[max(0, len(all)-last):]...)
	}
	wantTexts(t, read(t, s, blog, -1), all...)
	wantTexts(t, read(t, s, shop, -1))
}

func TestFullLogDropsItsOldestQuarter(t *testing.T) {
	s := openStore(t, t.TempDir(), tight)
	write(t, s, blog, numbered(0, 40, width)...)
	wantTexts(t, read(t, s, blog, -1), numbered(0, 40, width)...)
	write(t, s, blog, numbered(40, 41, width)...)
	wantTexts(t, read(t, s, blog, -1), numbered(10, 41, width)...)
	write(t, s, blog, numbered(41, 205, width)...)
	wantTexts(t, read(t, s, blog, -1), numbered(170, 205, width)...)
}

func TestLineLargerThanAFileIsKept(t *testing.T) {
	s := openStore(t, t.TempDir(), Limits{Instance: 1, Node: roomy.Node})
	write(t, s, blog, "a", "b", "c", "d", "e")
	wantTexts(t, read(t, s, blog, -1), "b", "c", "d", "e")
}

func TestTornLineHarmsNoOther(t *testing.T) {
	for _, tt := range []struct {
		name, torn string
		want       []string
	}{
		{"in the time", "2020-03-01T1", []string{"before", "after"}},
		{"in the text", "2020-03-01T12:00:00.000000005Z - - app hal", []string{"before", "hal", "after"}},
		{"zeros", strings.Repeat("\x00", 3*batchSize+1), []string{"before", "after"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := openStore(t, t.TempDir(), roomy)
			whole := appendRecords(nil, Line{At: noon, Source: App, Text: "before"})
			check.OK(t, os.WriteFile(filepath.Join(s.dir, blog.String()+".0.log"), append(whole, tt.torn...), 0o600))
			wantTexts(t, read(t, s, blog, -1), "before")
			wantTexts(t, read(t, s, blog, 1), "before")
			write(t, s, blog, "after")
			wantTexts(t, read(t, s, blog, -1), tt.want...)
			wantTexts(t, read(t, s, blog, 2), tt.want[len(tt.want)-2:]...)
		})
	}
}

func TestRemoveDeletesOnlyThatLog(t *testing.T) {
	s := openStore(t, t.TempDir(), tight)
	write(t, s, blog, numbered(0, 40, width)...)
	write(t, s, shop, "open")
	check.OK(t, s.Remove(blog))
	check.OK(t, s.Remove(blog))
	wantTexts(t, read(t, s, blog, -1))
	wantTexts(t, read(t, s, shop, -1), "open")
}

func TestReadStopsForItsCaller(t *testing.T) {
	s := openStore(t, t.TempDir(), roomy)
	write(t, s, blog, "a")
	gone := errors.New("reader has gone")
	if err := s.Read(t.Context(), blog, -1, true, func([]Line) error { return gone }); !errors.Is(err, gone) {
		t.Errorf("got %v, want %v", err, gone)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Read(ctx, blog, -1, false, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want %v", err, context.Canceled)
	}
}

func TestFollowerSeesEachLineOnceAcrossRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, t.TempDir(), tight)
		early := follow(t, s, blog, 0) // There is no log yet.
		write(t, s, blog, numbered(0, 15, width)...)
		late := follow(t, s, blog, 2)
		wantTexts(t, early(), numbered(0, 15, width)...)
		wantTexts(t, late(), numbered(13, 15, width)...)
		for n, next := 1, 15; n <= 40; n, next = n+1, next+n {
			lines := numbered(next, next+n, width)
			write(t, s, blog, lines...)
			wantTexts(t, early(), lines...)
			wantTexts(t, late(), lines...)
		}
	})
}

func TestStalledFollowerMissesOnlyDroppedFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, t.TempDir(), tight)
		write(t, s, blog, numbered(0, 5, width)...)
		next := follow(t, s, blog, -1)
		write(t, s, blog, numbered(5, 100, width)...)
		wantTexts(t, next(), append(numbered(0, 10, width), numbered(60, 100, width)...)...)
	})
}

func TestFollowerOutlivesRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, t.TempDir(), roomy)
		write(t, s, blog, "old")
		next := follow(t, s, blog, -1)
		check.OK(t, s.Remove(blog))
		write(t, s, blog, "new")
		wantTexts(t, next(), "old", "new")
	})
}

func TestFollowerKeepsUpWithConcurrentWriters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openStore(t, t.TempDir(), Limits{Instance: 40_000, Node: roomy.Node})
		next := follow(t, s, blog, 0)
		want := numbered(0, 400, width)
		for _, text := range want {
			go write(t, s, blog, text)
		}
		got := next()
		wantTexts(t, got, read(t, s, blog, -1)...)
		wantTexts(t, slices.Sorted(slices.Values(got)), want...)
	})
}

func TestFullNodeDropsTheOldestFiles(t *testing.T) {
	dir := t.TempDir()
	earlier := openStore(t, dir, tight)
	write(t, earlier, blog, numbered(0, 30, width)...)
	write(t, earlier, shop, numbered(0, 20, width)...)
	check.OK(t, os.WriteFile(filepath.Join(dir, "notes"), make([]byte, 9000), 0o600))
	for i, file := range []string{
		"notes", blog.String() + ".2.log", shop.String() + ".1.log", blog.String() + ".1.log",
		shop.String() + ".0.log", blog.String() + ".0.log",
	} {
		check.OK(t, os.Chtimes(filepath.Join(dir, file), time.Time{}, noon.Add(time.Duration(i)*time.Hour)))
	}

	synctest.Test(t, func(t *testing.T) {
		const wiki name.ID = 3
		s := openStore(t, dir, Limits{Instance: tight.Instance, Node: 4000})
		synctest.Wait()
		wantTexts(t, read(t, s, blog, -1), numbered(0, 30, width)...) // Opening counts nothing.

		write(t, s, wiki, numbered(0, 1, width)...)
		synctest.Wait()
		wantTexts(t, read(t, s, blog, -1), numbered(10, 30, width)...)
		wantTexts(t, read(t, s, shop, -1), numbered(10, 20, width)...)

		write(t, s, wiki, numbered(1, 10, width)...) // Exactly full.
		synctest.Wait()
		wantTexts(t, read(t, s, blog, -1), numbered(10, 30, width)...)

		write(t, s, wiki, numbered(10, 11, width)...)
		synctest.Wait()
		wantTexts(t, read(t, s, blog, -1), numbered(20, 30, width)...)
		wantTexts(t, read(t, s, shop, -1), numbered(10, 20, width)...)
		wantTexts(t, read(t, s, wiki, -1), numbered(0, 11, width)...)
	})
	_, err := os.Stat(filepath.Join(dir, "notes"))
	check.OK(t, err)
}
