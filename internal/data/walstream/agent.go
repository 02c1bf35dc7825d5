package walstream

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

	"github.com/torpor-host/torpor/internal/data/wal"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const agentArgument = "stream-agent"

// BecomeAgent runs the agent and exits if this process was started as an agent, and
// otherwise returns. A program that uses [Agents] must call it first in main.
func BecomeAgent() {
	if len(os.Args) != 3 || os.Args[1] != agentArgument {
		return
	}
	signal.Ignore(syscall.SIGPIPE)
	runtime.GOMAXPROCS(2)
	debug.SetGCPercent(20) // There may be an agent for each awake instance, so memory matters more than time.
	debug.FreeOSMemory()
	a := &agent{dir: os.Args[2], logs: make(map[string]*followedLog), buffer: make([]byte, wal.BufferSize), added: make(chan struct{}, 1)}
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
	dir   string
	added chan struct{} // has a token when there is a new log to follow

	mu     sync.Mutex // guards the rest; never held while waiting for the node
	logs   map[string]*followedLog
	buffer []byte
}

type followedLog struct {
	reader *wal.Reader
	dir    *os.File // the log's directory, kept open to get change signals; if nil, the log is polled
	spool  *spool
	isLost bool
}

func openLog(path string) (*followedLog, error) {
	reader, err := wal.Open(path)
	if err != nil {
		return nil, err
	}
	// If the directory cannot be opened, the log is polled.
	dir, _ := os.OpenFile(filepath.Dir(path), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	return &followedLog{reader: reader, dir: dir, spool: &spool{pageSize: reader.PageSize()}}, nil
}

// readAhead reads the logs between the node's requests, for the life of the process. If SQLite restarts a log
// before the agent has read it, usually at 4 MB, the node must compare the database block by block instead.
func (a *agent) readAhead() {
	written := make(chan os.Signal, 1)
	signal.Notify(written, syscall.SIGIO)
	for {
		last := a.readAll()
		time.Sleep(last.rest())
		if !last.mustPoll {
			select {
			case <-written:
			case <-a.added:
			}
		}
	}
}

// scan is the outcome of reading every log once.
type scan struct {
	gained   bool // some log had new commits
	took     time.Duration
	mustPoll bool // a write to some log would cause no signal
}

const (
	// scanPause is well under the 20 ms in which a busy app can fill a log.
	scanPause = 8 * time.Millisecond
	// pollPause replaces scanPause while logs that must be polled are quiet.
	pollPause = 250 * time.Millisecond
	// restPerScan bounds the share of time spent on scans that find nothing. Such a scan
	// can be slow, because it checks the whole of any open transaction.
	restPerScan = 50
)

// rest returns the least time until the next scan.
func (s scan) rest() time.Duration {
	switch {
	case s.gained:
		return scanPause
	case s.mustPoll:
		return max(pollPause, restPerScan*s.took)
	}
	return max(scanPause, restPerScan*s.took)
}

func (a *agent) readAll() (result scan) {
	a.mu.Lock()
	defer a.mu.Unlock()
	began := time.Now()
	for _, l := range a.logs {
		// Ask for the signal before reading, so that no write falls between the two.
		if !l.isLost && fswatch.SignalNextChange(l.dir) != nil {
			result.mustPoll = true
		}
		if a.read(l) {
			result.gained = true
		}
	}
	result.took = time.Since(began)
	return result
}

// read spools a log's new commits, and reports whether there were any. The caller holds a.mu.
func (a *agent) read(l *followedLog) (gained bool) {
	if l.isLost {
		return false
	}
	before := l.reader.Delivered()
	l.isLost = l.reader.Read(a.buffer, l.spool) != nil
	if l.isLost {
		l.close() // A deleted log takes up room while it is open.
	}
	return l.reader.Delivered() > before
}

func (l *followedLog) close() {
	_, _ = l.reader.Close(), l.dir.Close() // Both files were only read, and may be closed already.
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
		}
		if err != nil {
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
		l, err := openLog(filepath.Join(a.dir, at) + walSuffix)
		if err != nil {
			return reply{Lost: true}, nil
		}
		a.logs[at] = l
		wait.Notify(a.added)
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
	if req.Verb == follow {
		return reply{PageSize: l.spool.pageSize}, nil
	}
	taken := l.spool
	l.spool = &spool{pageSize: taken.pageSize}
	return reply{PageSize: taken.pageSize, Pages: taken.pages, Count: taken.count()}, taken
}
