package certs

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

const (
	cleanupTimeout = 30 * time.Second
	maxHookOutput  = 1024
)

// hook is a program that answers DNS challenges. Its arguments are "present" or "cleanup", the name of a
// TXT record, and the record's value. It must exit only once the change has taken effect.
type hook string

func (h hook) Present(ctx context.Context, c acme.Challenge) error { return h.run(ctx, "present", c) }

func (h hook) CleanUp(ctx context.Context, c acme.Challenge) error {
	// The context for cleanup outlasts the order's, and so needs its own limit.
	ctx, cancel := context.WithTimeout(ctx, cleanupTimeout)
	defer cancel()
	return h.run(ctx, "cleanup", c)
}

func (h hook) run(ctx context.Context, action string, c acme.Challenge) error {
	var output tail
	cmd := exec.CommandContext(ctx, string(h), action, c.DNS01TXTRecordName()+".", c.DNS01KeyAuthorization())
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w: %q", h, action, err, strings.TrimSpace(string(output)))
	}
	return nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-maxHookOutput, 0):]
	return len(p), nil
}
