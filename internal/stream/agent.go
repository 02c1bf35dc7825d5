package stream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

const agentArgument = "stream-agent"

// BecomeAgent returns unless this process was started as an agent. A program that uses [Agents] calls it first.
func BecomeAgent() {
	if len(os.Args) != 3 || os.Args[1] != agentArgument {
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Litestream also returns what matters.
	signal.Ignore(syscall.SIGPIPE)
	a := &agent{dir: os.Args[2], sources: make(map[string]*source)}
	if err := a.run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// agent holds an instance's databases open. It works in its $TMPDIR.
type agent struct {
	dir string

	mu      sync.Mutex // guards sources; never held while waiting for the node
	sources map[string]*source
}

// run answers requests until the node hangs up.
func (a *agent) run(in io.Reader, out io.Writer) error {
	if err := os.Chdir(os.TempDir()); err != nil {
		return err
	}
	defer a.keepOnly(nil)
	ctx, cancel := context.WithCancel(context.Background())
	var tending sync.WaitGroup
	defer tending.Wait()
	defer cancel()
	tending.Go(func() { a.tend(ctx) })
	for requests := bufio.NewReader(in); ; {
		var req request
		if err := receive(requests, &req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := a.answer(ctx, req, out); err != nil {
			return err
		}
	}
}

// tend goes on capturing while the node waits for the bucket, so that no write-ahead log grows meanwhile.
func (a *agent) tend(ctx context.Context) {
	for ticker := time.NewTicker(interval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		a.mu.Lock()
		for _, s := range a.sources {
			if time.Since(s.capturedAt) > 2*interval && s.isCurrent() {
				_ = s.capture(ctx) // The next request tries again, and tells.
			}
		}
		a.mu.Unlock()
	}
}

func (a *agent) answer(ctx context.Context, req request, out io.Writer) error {
	a.keepOnly(req.Paths)
	answer, files := a.collect(ctx, req.Paths)
	err := send(out, answer)
	for _, name := range files {
		if err == nil {
			err = copyFile(out, name)
		}
	}
	return err
}

func copyFile(to io.Writer, name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, f)
	return errors.Join(err, f.Close())
}

// keepOnly closes all other databases, and those that have been replaced. It must come
// before any is opened: closing a file that has been renamed would drop its new locks.
func (a *agent) keepOnly(paths [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for at, s := range a.sources {
		if !s.isCurrent() || !slices.ContainsFunc(paths, func(p []byte) bool { return string(p) == at }) {
			s.close()
			delete(a.sources, at)
		}
	}
}

func (a *agent) collect(ctx context.Context, paths [][]byte) (answer reply, files []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for n, at := range paths {
		c, file, err := a.changeOf(ctx, string(at))
		if c.Database = n; err != nil {
			answer.Trouble = cmp.Or(answer.Trouble, fmt.Sprintf("stream %s: %v", at, err))
		} else if file != "" {
			answer.Changes, files = append(answer.Changes, c), append(files, file)
		}
	}
	return answer, files
}

func (a *agent) changeOf(ctx context.Context, at string) (_ change, file string, err error) {
	s := a.sources[at]
	if s == nil {
		if s, err = openSource(filepath.Join(a.dir, at)); err != nil {
			return change{}, "", err
		}
		a.sources[at] = s
	}
	if err := s.capture(ctx); err != nil {
		return change{}, "", err
	}
	return s.stack.cut(ctx)
}
