// Package git runs git's own programs. It reads the commit of a user's checkout (checkout.go), and keeps the
// repositories that receive pushes (repository.go, receive.go and export.go).
package git

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/commit"
)

const (
	// maxText is how much is kept of a short answer, or of a complaint.
	maxText = 64 << 10
	// lingering is how long a program that is no longer wanted may take to end.
	lingering = 2 * time.Second
)

// IsInstalled reports whether this machine has git.
func IsInstalled() bool {
	_, err := exec.LookPath("git")
	return err == nil
}

// program is git as it is run for one repository.
type program struct {
	flags []string // go before the subcommand
	env   []string // nil for this process's own
}

func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", p.flags...)
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = p.env
	cmd.WaitDelay = lingering
	// Git starts programs of its own, which must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run runs a subcommand to its end. Its error quotes git's complaint.
func (p program) run(ctx context.Context, stdout io.Writer, args ...string) error {
	var complaint head
	cmd := p.command(ctx, args...)
	cmd.Stdout = stdout
	cmd.Stderr = &complaint
	if err := cmd.Run(); err != nil {
		return cmp.Or(context.Cause(ctx), fmt.Errorf("git %s: %s", args[0], cmp.Or(complaint.text(), err.Error())))
	}
	return nil
}

// ask returns the start of what a subcommand prints.
func (p program) ask(ctx context.Context, args ...string) (string, error) {
	var answer head
	err := p.run(ctx, &answer, args...)
	return answer.text(), err
}

// read passes a subcommand's output to consume. If that returns early, the subcommand is ended.
func (p program) read(ctx context.Context, consume func(io.Reader) error, args ...string) error {
	r, w := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.CloseWithError(p.run(ctx, w, args...))
	}()
	err := consume(r)
	_ = r.Close()
	<-ended
	return err
}

// commitAt describes a commit, without its branch.
func (p program) commitAt(ctx context.Context, revision string) (commit.Commit, error) {
	text, err := p.ask(ctx, "rev-list", "--no-walk", "--encoding=UTF-8", "--format=%an <%ae>%n%B", revision, "--")
	header, text, _ := strings.Cut(text, "\n")
	author, message, _ := strings.Cut(text, "\n")
	return commit.Commit{ID: strings.TrimPrefix(header, "commit "), Author: author, Message: message}, err
}

// head keeps the start of what is written to it.
type head struct{ kept bytes.Buffer }

func (h *head) Write(p []byte) (int, error) {
	h.kept.Write(p[:min(len(p), maxText-h.kept.Len())])
	return len(p), nil
}

func (h *head) text() string { return strings.TrimSpace(h.kept.String()) }
