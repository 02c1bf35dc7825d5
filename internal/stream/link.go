package stream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/runner"
)

// exitPatience is how long an agent gets to close its databases.
const exitPatience = 2 * time.Second

// link is the node's hold on an agent.
type link struct {
	launch   runner.Launch
	user     *runner.User
	in, out  *os.File // the other ends of the agent's standard files
	replies  *bufio.Reader
	life     context.Context
	unfollow func() bool
}

// startAgent returns a link that breaks when ctx ends.
func startAgent(ctx context.Context, processes runner.Runner, r catalog.Resolved, dir string, user *runner.User) (*link, error) {
	stdin, in, errIn := os.Pipe()
	out, stdout, errOut := os.Pipe()
	defer func() { _, _ = stdin.Close(), stdout.Close() }()
	l, err := &link{user: user, in: in, out: out, replies: bufio.NewReader(out), life: ctx}, errors.Join(errIn, errOut)
	if err == nil {
		l.launch, err = processes.Start(ctx, runner.Spec{
			Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleStream, Instance: r.Name, InstanceID: r.ID, StartedAt: time.Now().UTC()},
			Command: manifest.Command{Args: []string{"torpor", agentArgument, dir}}, Own: true,
			Dir: "/", User: user, Writes: []string{dir}, Stdio: &[3]*os.File{stdin, stdout, stdout},
		})
	}
	if err != nil {
		l.hangUp()
		return nil, err
	}
	l.unfollow = context.AfterFunc(ctx, l.hangUp)
	return l, nil
}

func (l *link) hangUp() { _, _ = l.in.Close(), l.out.Close() }

func (l *link) ask(databases []database) (answer reply, _ error) {
	var req request
	for _, db := range databases {
		req.Paths = append(req.Paths, []byte(db.path))
	}
	err := send(l.in, req)
	if start, _ := l.replies.Peek(1); len(start) > 0 && start[0] != '{' { // Its last words.
		line, _, _ := l.replies.ReadLine()
		err = fmt.Errorf("it said %.200q", line)
	} else if err == nil {
		err = receive(l.replies, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("the stream's agent has ended: %w", err)
	}
	return answer, nil
}

// close returns once the agent is gone.
func (l *link) close() error {
	l.unfollow()
	l.hangUp()
	select {
	case <-l.launch.Exited():
	case <-l.life.Done():
	case <-time.After(exitPatience):
	}
	if err := l.launch.Stop(l.life, "KILL", 0); err != nil {
		return err
	}
	return l.launch.Remove()
}
