package walstream

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// agentTimeout is how long an agent may be silent after a request.
const agentTimeout = 30 * time.Second

// agentConn is the node's connection to an agent. The agent runs with the app's
// rights, so every reply is validated.
type link struct {
	launch  runner.Launch
	in, out *os.File // the node's ends of the agent's stdin and stdout
	replies *bufio.Reader
	unwatch func() bool
}

// startAgent starts an agent, and returns a connection that breaks when ctx ends.
// The agent can read dir, and can write only in its $TMPDIR.
func startAgent(ctx context.Context, processes runner.Runner, r catalog.Resolved, dir string, user *runner.User) (*link, error) {
	stdin, in, errIn := os.Pipe()
	out, stdout, errOut := os.Pipe()
	defer func() { _, _ = stdin.Close(), stdout.Close() }()
	l, err := &link{in: in, out: out}, errors.Join(errIn, errOut)
	if err == nil {
		l.launch, err = processes.Start(ctx, runner.Spec{
			Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleStream, Instance: r.Name, InstanceID: r.ID, StartedAt: time.Now().UTC()},
			Command: manifest.Command{Args: []string{"torpor", agentArgument, dir}}, Own: true,
			Dir: "/", User: user, Reads: []string{dir}, Stdio: &[3]*os.File{stdin, stdout, stdout},
		})
	}
	if err != nil {
		l.hangUp()
		return nil, fmt.Errorf("start the stream's agent: %w", err)
	}
	l.replies, l.unwatch = bufio.NewReaderSize(l, maxMessage), context.AfterFunc(ctx, l.hangUp)
	return l, nil
}

// Read reads the agent's output, for a bounded time.
func (l *link) Read(p []byte) (int, error) {
	if err := l.out.SetReadDeadline(time.Now().Add(agentTimeout)); err != nil {
		return 0, err
	}
	return l.out.Read(p)
}

func (l *link) hangUp() { _, _ = l.in.Close(), l.out.Close() }

// ask sends a request and reads the reply. After an error the connection is
// unusable. After a take, the caller must call [agentConn.readPages].
func (l *link) ask(v verb, database string) (reply, error) {
	errSend := send(l.in, request{Verb: v, Path: []byte(database)})
	answer, err := receive[reply](l.replies)
	if err = errors.Join(err, errSend); err != nil {
		return answer, fmt.Errorf("the stream's agent has ended: %w", err)
	}
	size := answer.PageSize
	if !answer.Lost && (size < 512 || snapshot.ChunkSize%size != 0 || int64(answer.Pages)*int64(size) > maxFile) {
		return answer, fmt.Errorf("the stream's agent sent the impossible reply %+v", answer)
	}
	return answer, nil
}

// readPages calls use for each page that follows a reply, with its offset in the database.
func (l *link) readPages(answer reply, use func(offset int64, content []byte)) error {
	page, last := make([]byte, 4+answer.PageSize), uint32(0)
	for range answer.Count {
		if _, err := io.ReadFull(l.replies, page); err != nil {
			return fmt.Errorf("the stream's agent has ended: %w", err)
		}
		number := binary.BigEndian.Uint32(page)
		if number <= last || number > answer.Pages {
			return fmt.Errorf("the stream's agent sent the impossible page %d", number)
		}
		use(int64(number-1)*int64(answer.PageSize), page[4:])
		last = number
	}
	return nil
}

// close kills the agent, which has nothing to finish, and waits for it to exit.
func (l *link) close() error {
	l.unwatch()
	l.hangUp()
	if err := l.launch.Stop(context.Background(), "KILL", 0); err != nil {
		return err
	}
	return l.launch.Remove()
}
