package stream

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/wait"
	"github.com/torpor-host/torpor/internal/wal"
)

const agentArgument = "stream-agent"

// An agent must come by once while SQLite fills a log, which as a rule is 4 MB, or else frames are lost.
// It looks again after a tenth of the time since a log last changed, within the last two of these
// bounds. If it has just read more than busyBytes, it looks again after the first.
const (
	busyLookPause = 8 * time.Millisecond
	minLookPause  = 20 * time.Millisecond
	maxLookPause  = 250 * time.Millisecond
	busyBytes     = 512 << 10
)

// BecomeAgent returns unless this process was started as an agent. A program that uses [Agents] calls it first.
func BecomeAgent() {
	if len(os.Args) != 3 || os.Args[1] != agentArgument {
		return
	}
	signal.Ignore(syscall.SIGPIPE)
	runtime.GOMAXPROCS(2)
	debug.SetGCPercent(20) // There may be an agent for each awake instance, so memory matters more than time.
	debug.FreeOSMemory()
	a := &agent{dir: os.Args[2], logs: make(map[string]*followedLog), buffer: make([]byte, wal.BufferSize), active: make(chan struct{}, 1)}
	go a.readAhead()
	if err := a.serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// agent follows the write-ahead logs of an instance's databases, and keeps their
// committed pages in its $TMPDIR until the node takes them. It opens no database.
type agent struct {
	dir    string
	active chan struct{} // has a token when a request has found a log in use

	mu        sync.Mutex // guards the rest; never held while waiting for the node
	logs      map[string]*followedLog
	buffer    []byte
	changedAt time.Time // when any log last had a commit
}

type followedLog struct {
	reader *wal.Reader
	spool  *spool
	isLost bool
}

// readAhead reads the logs between the node's requests, for as long as the process lasts.
func (a *agent) readAhead() {
	for timer := time.NewTimer(0); ; {
		select {
		case <-timer.C:
		case <-a.active:
		}
		a.mu.Lock()
		most := 0
		for _, l := range a.logs {
			most = max(most, a.read(l))
		}
		pause := min(max(time.Since(a.changedAt)/10, minLookPause), maxLookPause)
		if most > busyBytes {
			pause = busyLookPause
		}
		a.mu.Unlock()
		timer.Reset(pause)
	}
}

// read returns how many bytes a log has gained. The caller holds a.mu.
func (a *agent) read(l *followedLog) (gained int) {
	if l.isLost {
		return 0
	}
	before := l.reader.Delivered()
	l.isLost = l.reader.Read(a.buffer, l.spool) != nil
	gained = int(l.reader.Delivered() - before)
	if gained > 0 {
		a.changedAt = time.Now()
	}
	if l.isLost {
		l.close() // A deleted log takes up room while it is open.
	}
	return gained
}

func (l *followedLog) close() {
	_ = l.reader.Close() // It was only read, and may have been closed before.
	l.spool.close()
}

// serve answers requests until the node hangs up.
func (a *agent) serve(in io.Reader, out io.Writer) error {
	if err := os.Chdir(os.TempDir()); err != nil {
		return err
	}
	requests, replies := bufio.NewReaderSize(in, maxMessage), bufio.NewWriterSize(out, 64<<10)
	for {
		req, err := receive[request](requests)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer, pages := a.answer(req)
		err = send(replies, answer)
		if pages != nil {
			err = errors.Join(err, pages.writeTo(replies))
			pages.close()
		}
		if err := errors.Join(err, replies.Flush()); err != nil {
			return err
		}
	}
}

// answer returns the reply to a request, and the pages that are to follow it, if any.
func (a *agent) answer(req request) (reply, *spool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := string(req.Path)
	if l := a.logs[at]; l != nil && req.Verb != take {
		l.close()
		delete(a.logs, at)
	}
	if req.Verb == follow {
		reader, err := wal.Open(filepath.Join(a.dir, at) + walSuffix)
		if err != nil {
			return reply{Lost: true}, nil
		}
		a.logs[at], a.changedAt = &followedLog{reader: reader, spool: &spool{pageSize: reader.PageSize()}}, time.Now()
	}
	l := a.logs[at]
	if l == nil {
		return reply{Lost: true}, nil
	}
	a.read(l)
	if l.isLost {
		delete(a.logs, at)
		return reply{Lost: true}, nil
	}
	wait.Nudge(a.active)
	if req.Verb == follow {
		return reply{PageSize: l.spool.pageSize}, nil
	}
	taken := l.spool
	l.spool = &spool{pageSize: taken.pageSize}
	return reply{PageSize: taken.pageSize, Pages: taken.pages, Count: taken.count()}, taken
}
