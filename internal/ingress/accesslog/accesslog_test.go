package accesslog

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s has %q, %v; want %q", filepath.Base(path), got, err, want)
	}
}

func TestFileFollowsItsPathAndKeepsToItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	f := file{path: path, limit: 4}
	defer f.close()
	check.OK(t, f.append([]byte("a\n")))
	check.OK(t, os.Rename(path, path+".moved"))
	check.OK(t, f.append([]byte("b\n")))
	check.OK(t, os.Truncate(path, 0))
	for _, line := range []string{"c\n", "d\n", "e\n"} {
		check.OK(t, f.append([]byte(line)))
	}
	expectFile(t, path+".moved", "a\n")
	expectFile(t, path+".1", "c\nd\n")
	expectFile(t, path, "e\n")
}

func TestVisitorsTextStaysShortAndOnItsLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	l, err := Open(path, 1<<20, slog.Default())
	check.OK(t, err)
	l.Add(&Entry{UserAgent: "\"}\n\x1b[2J\u009b\u202e\xff", Path: strings.Repeat("x", 60_000)})
	check.OK(t, l.Close())
	line, _ := os.ReadFile(path)
	if len(line) > 2*maxText || bytes.Count(line, []byte("\n")) != 1 || !bytes.Contains(line, []byte("\"\\\"}\ufffd\ufffd[2J\ufffd\ufffd\ufffd\"")) {
		t.Errorf("got %q", line)
	}
}

func TestStuckFileMakesNoRequestWait(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	check.OK(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	check.OK(t, err)
	defer func() { _ = reader.Close() }()
	l, err := Open(path, 1<<20, slog.New(slog.DiscardHandler))
	check.OK(t, err)
	const added = 3 * maxQueued
	for range added {
		l.Add(&Entry{})
	}
	closed := make(chan error)
	go func() { closed <- l.Close() }()
	text, _ := io.ReadAll(reader)
	check.OK(t, <-closed)
	if lines := bytes.Count(text, []byte("\n")); lines == 0 || lines >= added {
		t.Errorf("%d of %d lines were kept", lines, added)
	}
}
