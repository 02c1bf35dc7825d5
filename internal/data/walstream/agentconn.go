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
type agentConn struct {
	launch  runner.Launch
	in, out *os.File // the node's ends of the agent's stdin and stdout
	replies *bufio.Reader
	unwatch func() bool
}

// startAgent starts an agent, and returns a connection that breaks when ctx ends.
// The agent can read dir, and can write only in its $TMPDIR.
func startAgent(ctx context.Context, processes runner.Runner, r catalog.Resolved, dir string, user *runner.User) (*agentConn, error) {
	stdin, in, errIn := os.Pipe()
	out, stdout, errOut := os.Pipe()
	defer func() { _, _ = stdin.Close(), stdout.Close() }()
	c, err := &agentConn{in: in, out: out}, errors.Join(errIn, errOut)
	if err == nil {
		c.launch, err = processes.Start(ctx, runner.Spec{
			Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleStream, Instance: r.Name, InstanceID: r.ID, StartedAt: time.Now().UTC()},
			Command: manifest.Command{Args: []string{"torpor", agentArgument, dir}}, Own: true,
			Dir: "/", User: user, Reads: []string{dir}, Stdio: &[3]*os.File{stdin, stdout, stdout},
		})
	}
	if err != nil {
		c.hangUp()
		return nil, fmt.Errorf("start the stream's agent: %w", err)
	}
	c.replies, c.unwatch = bufio.NewReaderSize(c, maxMessage), context.AfterFunc(ctx, c.hangUp)
	return c, nil
}

// Read reads the agent's output, for a bounded time.
func (c *agentConn) Read(p []byte) (int, error) {
	if err := c.out.SetReadDeadline(time.Now().Add(agentTimeout)); err != nil {
		return 0, err
	}
	return c.out.Read(p)
}

func (c *agentConn) hangUp() { _, _ = c.in.Close(), c.out.Close() }

// ask sends a request and reads the reply. After an error the connection is
// unusable. After a take, the caller must call [agentConn.readPages].
func (c *agentConn) ask(v verb, database string) (reply, error) {
	errSend := send(c.in, request{Verb: v, Path: []byte(database)})
	answer, err := receive[reply](c.replies)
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
func (c *agentConn) readPages(answer reply, use func(offset int64, content []byte)) error {
	page, last := make([]byte, 4+answer.PageSize), uint32(0)
	for range answer.Count {
		if _, err := io.ReadFull(c.replies, page); err != nil {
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
func (c *agentConn) close() error {
	c.unwatch()
	c.hangUp()
	if err := c.launch.Stop(context.Background(), "KILL", 0); err != nil {
		return err
	}
	return c.launch.Remove()
}
