package walstream

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// ofAgent returns the paths that match a pattern in /proc/PID of the lab's agent.
func (l *lab) ofAgent(pattern string) (paths []string) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, command := range commands {
		if args, _ := os.ReadFile(command); strings.HasSuffix(string(args), agentArgument+"\x00"+l.dir+"\x00") {
			paths, _ = filepath.Glob(filepath.Join(filepath.Dir(command), pattern))
		}
	}
	return paths
}

// agentHasOpen reports whether the agent has a file open whose name has some text in it.
func (l *lab) agentHasOpen(text string) bool {
	return slices.ContainsFunc(l.ofAgent("fd/*"), func(agentConn string) bool {
		target, _ := os.Readlink(agentConn)
		return strings.Contains(target, text)
	})
}

// agentIsIdle reports whether the agent reads nothing in a time in which it would poll at least once.
func (l *lab) agentIsIdle() bool {
	counts := l.ofAgent("io")[0]
	before, errBefore := os.ReadFile(counts)
	time.Sleep(2 * pollPause)
	after, errAfter := os.ReadFile(counts)
	l.must(errors.Join(errBefore, errAfter))
	return bytes.Equal(before, after)
}

func TestIdleAgentReadsNothingUntilALogIsWrittenOrDeleted(t *testing.T) {
	_, err := os.Stat("/proc/self/io")
	require.Part(t, err == nil, "a kernel that counts each process's reads")
	const spool = "(deleted)" // While the log exists, the agent has no other file without a name.
	l := newLab(t)
	l.manifest.Data.SyncEvery = manifest.Duration(time.Hour)
	l.do(execute("db", walMode+insert))
	l.start()
	for range 2 {
		l.sync()
		l.await(func(Status) bool { return !l.agentHasOpen(spool) && l.agentIsIdle() })
		l.do(execute("db", insert))
		l.await(func(Status) bool { return l.agentHasOpen(spool) })
	}
	l.wantRows("db", l.sync(), 3)

	l.await(func(Status) bool { return l.agentIsIdle() })
	l.must(os.Remove(filepath.Join(l.dir, "db-wal")))
	l.await(func(Status) bool { return !l.agentHasOpen("db-wal") })
}

func TestAgentRestsLongerAfterASlowLookOnlyIfThatFoundNothing(t *testing.T) {
	const slow = 100 * time.Millisecond
	for last, want := range map[scan]time.Duration{
		{}:                         scanPause,
		{mustPoll: true}:           pollPause,
		{took: slow}:               5 * time.Second,
		{took: slow, gained: true}: scanPause,
	} {
		if got := last.rest(); got != want {
			t.Errorf("after %+v: got %v, want %v", last, got, want)
		}
	}
}
