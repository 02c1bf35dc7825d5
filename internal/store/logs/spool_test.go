package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// launch is both ends of a spool.
type launch struct {
	*testing.T
	path   string
	output *os.File
	spool  *Spool
}

func newLaunch(t *testing.T) *launch {
	l := &launch{T: t, path: filepath.Join(t.TempDir(), "output")}
	var err error
	l.output, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check.OK(t, err)
	l.spool, err = OpenSpool(l.path)
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, errors.Join(l.output.Close(), l.spool.Close())) })
	return l
}

func (l *launch) print(text string) {
	l.Helper()
	_, err := l.output.WriteString(text)
	check.OK(l, err)
}

func (l *launch) drain(final bool) (all []string) {
	l.Helper()
	check.OK(l, l.spool.Drain(final, func(_ time.Time, lines []string) {
		if size := len(strings.Join(lines, "\n")); len(lines) == 0 || size > batchSize+len(lines) {
			l.Errorf("got a batch of %d lines and %d bytes", len(lines), size)
		}
		all = append(all, lines...)
	}))
	return all
}

func (l *launch) restartNode() {
	l.Helper()
	check.OK(l, l.spool.Close())
	var err error
	l.spool, err = OpenSpool(l.path)
	check.OK(l, err)
}

func (l *launch) stat() *syscall.Stat_t {
	l.Helper()
	info, err := l.output.Stat()
	check.OK(l, err)
	return info.Sys().(*syscall.Stat_t)
}

// numbered returns lines from..to-1, each width bytes long.
func numbered(from, to, width int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf("%0*d", width, i))
	}
	return lines
}

func asOutput(lines []string) string { return strings.Join(lines, "\n") + "\n" }

func TestDrainSplitsOutputIntoLines(t *testing.T) {
	full := strings.Repeat("x", maxText)
	for _, tt := range []struct {
		name, output string
		lines, final []string
	}{
		{"nothing", "", nil, nil},
		{"finished", "a\n\n b \n", []string{"a", "", " b "}, nil},
		{"unfinished", "a\nb", []string{"a"}, []string{"b"}},
		{"carriage returns", "a\r\nb\rc\nd\r", []string{"a", "b\rc"}, []string{"d"}},
		{"longest line", full + "\r\n", []string{full}, nil},
		{"longest line, half ended", full + "\r", nil, []string{full}},
		{"too long", full + "y\n", []string{full, "y"}, nil},
		{"rune at the cut", full[2:] + "😀z\n", []string{full[2:], "😀z"}, nil},
		{"not UTF-8", strings.Repeat("\x80", maxText+1), []string{strings.Repeat("\x80", maxText)}, []string{"\x80"}},
		{"never ending", strings.Repeat(full, 9) + "y", slices.Repeat([]string{full}, 9), []string{"y"}},
		{"after a hole", strings.Repeat("\x00", 3*batchSize) + "a\n", []string{"a"}, nil},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLaunch(t)
			l.print(tt.output)
			wantTexts(t, l.drain(false), tt.lines...)
			wantTexts(t, l.drain(false))
			wantTexts(t, l.drain(true), tt.final...)
			wantTexts(t, l.drain(true))
		})
	}
}

func TestFinalDrainKeepsLinesWholeAcrossBatches(t *testing.T) {
	l := newLaunch(t)
	lines := numbered(0, 3000, 99)
	l.print(strings.Join(lines, "\n"))
	wantTexts(t, l.drain(true), lines...)
}

func TestSuccessorResumesMidLine(t *testing.T) {
	l := newLaunch(t)
	l.print("one\ntw")
	wantTexts(t, l.drain(false), "one")
	l.restartNode()
	l.print("o\nthree\n")
	wantTexts(t, l.drain(false), "two", "three")
	l.restartNode()
	wantTexts(t, l.drain(true))
}

func TestQuietSpoolHasNoBookmark(t *testing.T) {
	l := newLaunch(t)
	wantTexts(t, l.drain(true))
	if _, err := os.Stat(l.path + ".offset"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want %v", err, fs.ErrNotExist)
	}
}

func TestDamagedBookmarkLosesNothing(t *testing.T) {
	for _, damage := range []string{"", "\x00\x00", "-4 0 0\n", "4 1234 0\n", "9223372036854775807 0 0\n"} {
		l := newLaunch(t)
		l.print("one\ntwo\n")
		check.OK(t, os.WriteFile(l.path+".offset", []byte(damage), 0o600))
		wantTexts(t, l.drain(false), "one", "two")
	}
}

func TestUnsavedBookmarkIsReportedAndStopsNothing(t *testing.T) {
	l := newLaunch(t)
	wantTexts(t, l.drain(false))
	check.OK(t, os.Mkdir(l.path+".offset", 0o700))
	want := numbered(0, 2000, 99)
	l.print(asOutput(want))
	var got []string
	err := l.spool.Drain(false, func(_ time.Time, lines []string) { got = append(got, lines...) })
	if !errors.Is(err, syscall.EISDIR) {
		t.Errorf("got %v, want %v", err, syscall.EISDIR)
	}
	wantTexts(t, got, want...)
}

func TestTruncatedSpoolIsReadFromTheStart(t *testing.T) {
	for _, text := range []string{"x", "after!", "longer than before"} {
		for _, restart := range []bool{false, true} {
			l := newLaunch(t)
			l.print("before\n")
			wantTexts(t, l.drain(false), "before")
			if restart {
				l.restartNode()
			}
			check.OK(t, os.WriteFile(l.path, []byte(text+"\n"), 0o600))
			wantTexts(t, l.drain(false), text)
			l.print("more\n")
			wantTexts(t, l.drain(false), "more")
		}
	}
}

func TestStampsFollowTheFileButNeverGoBack(t *testing.T) {
	l := newLaunch(t)
	stamp := func(modified time.Time) (got time.Time) {
		l.print("line\n")
		check.OK(t, os.Chtimes(l.path, modified, modified))
		check.OK(t, l.spool.Drain(false, func(at time.Time, _ []string) { got = at }))
		l.restartNode()
		return got
	}
	start := noon.Truncate(time.Second)
	for _, tt := range []struct{ modified, want time.Duration }{{0, 0}, {-time.Hour, 0}, {time.Hour, time.Hour}} {
		if got, want := stamp(start.Add(tt.modified)), start.Add(tt.want); !got.Equal(want) {
			t.Errorf("modified at noon%+v: got %v, want %v", tt.modified, got, want)
		}
	}
	if got := stamp(time.Now().AddDate(1, 0, 0)); got.After(time.Now()) {
		t.Errorf("got %v, which is in the future", got)
	}
}

func TestConsumedOutputBecomesAHole(t *testing.T) {
	l := newLaunch(t)
	require.Part(t, !errors.Is(punchHole(l.spool.file, 1), errors.ErrUnsupported), "a filesystem with holes")
	lines := numbered(0, 4096, 1023)
	l.print(asOutput(lines))
	wantTexts(t, l.drain(false), lines...)
	if stat := l.stat(); stat.Size != 4<<20 || stat.Blocks*512 > freeStep {
		t.Errorf("got %d bytes in %d blocks, want 4 MiB in next to none", stat.Size, stat.Blocks)
	}
	l.restartNode()
	l.print("more\n")
	wantTexts(t, l.drain(false), "more")
}

func TestWithoutHolesSpoolIsTruncatedOnceCaughtUp(t *testing.T) {
	l := newLaunch(t)
	l.spool.punch = func(*os.File, int64) error { return errors.ErrUnsupported }
	lines := numbered(0, 2048, 1023)
	l.print(asOutput(lines) + "un")
	wantTexts(t, l.drain(false), lines...)
	l.print("finished\n")
	wantTexts(t, l.drain(false), "unfinished")
	if size := l.stat().Size; size != 0 {
		t.Errorf("got %d bytes, want none", size)
	}
	l.restartNode()
	l.print("more\n")
	wantTexts(t, l.drain(false), "more")
}

func TestHugeBacklogKeepsItsNewestLines(t *testing.T) {
	for _, tt := range []struct{ width, written, dropped int }{
		{1024, 20483, 3},
		{1000, 21000, 29}, // The limit falls inside a line.
	} {
		l := newLaunch(t)
		lines := numbered(0, tt.written, tt.width-1)
		l.print(asOutput(lines))
		notice := fmt.Sprintf("[torpor dropped %d bytes of output: more than 20 MiB was waiting to be read]", tt.dropped*tt.width)
		wantTexts(t, l.drain(false), append([]string{notice}, lines[tt.dropped:]...)...)
	}
}

func TestConcurrentDrainsEmitEachLineOnce(t *testing.T) {
	l := newLaunch(t)
	want := numbered(0, 500, 100)
	var got []string
	var drains sync.WaitGroup
	for _, line := range want {
		l.print(line + "\n")
		drains.Go(func() {
			if err := l.spool.Drain(false, func(_ time.Time, lines []string) { got = append(got, lines...) }); err != nil {
				t.Error(err)
			}
		})
	}
	drains.Wait()
	wantTexts(t, got, want...)
}

func TestPipeIsEmptiedEvenIfTheSpoolCannotBeWritten(t *testing.T) {
	l := newLaunch(t)
	readOnly, err := os.Open(l.path)
	check.OK(t, errors.Join(err, l.spool.file.Close()))
	l.spool.file = readOnly
	pipe, app, err := os.Pipe()
	check.OK(t, err)
	ended, err := l.spool.Feed(pipe, nil, func() int64 { return pipeSize })
	check.OK(t, err)
	_, err = app.Write(make([]byte, 10*pipeSize))
	check.OK(t, errors.Join(err, app.Close()))
	<-ended
	if err := l.spool.Drain(true, func(time.Time, []string) {}); err == nil || !strings.Contains(err.Error(), "keep output") {
		t.Errorf("got %v, want the loss reported", err)
	}
}
