package docker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	outputFile = "output"
	sinceFile  = "output.since"

	// assumedLaunches keeps a container's share of spooled output small, since the engine buffers output too.
	assumedLaunches = 8
	maxTerminalLine = 16 << 20
)

// output copies a container's log from the engine to a spool, and stores how far it has got.
type output struct {
	spool *logs.Spool
	file  *os.File // file is the spool's file, open for appending.
	mark  *os.File // mark stores since.
	since time.Time
}

func (l *launch) openOutput() (err error) {
	o := &output{since: l.Began}
	l.output = o
	if o.spool, err = logs.OpenSpool(l.file(outputFile)); err != nil {
		return err
	}
	if o.file, err = os.OpenFile(l.file(outputFile), os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	var nanoseconds int64
	if o.mark, err = os.OpenFile(l.file(sinceFile), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if _, none := fmt.Fscan(o.mark, &nanoseconds); none == nil {
		o.since = time.Unix(0, nanoseconds)
	}
	return nil
}

// close may be called on a nil or partly opened output.
func (o *output) close() error {
	if o == nil || o.spool == nil {
		return nil
	}
	_, _ = o.file.Close(), o.mark.Close() // Errors in closing these files lose nothing.
	return o.spool.Close()
}

// Write takes one of the engine's messages: a time, a space and some text.
func (o *output) Write(message []byte) (int, error) {
	stamp, text, _ := bytes.Cut(message, []byte(" "))
	at, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil {
		return 0, err
	}
	if _, err := o.file.Write(text); err != nil {
		return 0, err
	}
	if !at.Before(o.since) {
		o.since = at.Add(1)
		_, err = o.mark.WriteAt(fmt.Appendf(nil, "%20d", o.since.UnixNano()), 0)
	}
	return len(message), err
}

// pacedOutput writes no faster than the spool is drained. The engine does not slow down a
// container that prints faster than that. It drops the container's oldest output.
type pacedOutput struct {
	ctx    context.Context
	output *output
	share  int64
}

func (p pacedOutput) Write(message []byte) (int, error) {
	if err := p.output.spool.AwaitRoom(p.ctx, func() int64 { return p.share }); err != nil {
		return 0, err
	}
	return p.output.Write(message)
}

// follow copies the log as it is written, until ctx ends.
func (l *launch) follow(ctx context.Context) {
	for again := true; again; again = wait.For(ctx, enginePause) == nil {
		_ = l.fetch(ctx, true) // After an error, the next fetch resumes where this one stopped.
	}
}

func (l *launch) fetch(ctx context.Context, follow bool) error {
	since := l.output.since
	log, err := l.runner.engine.ContainerLogs(ctx, l.Container.ID, client.ContainerLogsOptions{
		ShowStdout: true, ShowStderr: true, Timestamps: true, Follow: follow, Since: fmt.Sprintf("%d.%09d", since.Unix(), since.Nanosecond()),
	})
	if err != nil {
		return err
	}
	var to io.Writer = l.output
	if follow { // The final fetch is not paced. It is no larger than what the engine keeps, and nobody may be draining the spool.
		to = pacedOutput{ctx: ctx, output: l.output, share: logs.Share(l.runner.logLimit, assumedLaunches)}
	}
	if l.HasTTY {
		err = copyLines(to, log)
	} else {
		_, err = stdcopy.StdCopy(to, to, log)
	}
	return errors.Join(err, log.Close())
}

// copyLines copies a terminal's log, whose messages only line ends keep apart. A line that is too long ends the copy.
func copyLines(to io.Writer, log io.Reader) error {
	lines := bufio.NewScanner(log)
	lines.Buffer(nil, maxTerminalLine)
	for lines.Scan() {
		if _, err := to.Write([]byte(lines.Text() + "\n")); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (l *launch) CopyOutput(emit func(at time.Time, lines []string)) error {
	return l.output.spool.Drain(l.gone.Load(), emit)
}
