// Package rig drives the real torpor binary from outside, for the end-to-end
// tests and the benchmarks.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Module is the import path of the project.
const Module = "github.com/torpor-host/torpor"

// waitTimeout bounds every wait. It is far beyond what a loaded machine needs.
const waitTimeout = 90 * time.Second

// Build compiles a package of the project to the file out.
func Build(ctx context.Context, pkg, out string, flags ...string) error {
	args := append(append([]string{"build", "-ldflags=-w", "-o", out}, flags...), Module+"/"+pkg)
	if output, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// TempDir makes a directory that apps' users can enter, unlike [testing.T.TempDir].
// It is not in /tmp, where a node's state would keep apps from making files.
func TempDir() (dir string, remove func() error, err error) {
	if dir, err = os.MkdirTemp("/var/tmp", "torpor-rig-"); err != nil {
		return "", nil, err
	}
	return dir, func() error { return fstree.Remove(dir) }, os.Chmod(dir, 0o755)
}

// Node is a `torpor serve` process and the state that outlives it.
type Node struct {
	Binary string
	Client string   // if set, runs the commands that are not themselves a node
	Dir    string   // holds the node's state and its output
	Flags  []string // for serve
	Within []string // if set, a command that replaces itself with the node's process, such as nsenter
	Env    []string // added to the environment of the node and of commands
	Addr   string   // the edge's address; once set by Start, it is kept for restarts

	listener *os.File // see [Node.OpenListener]
	cmd      *exec.Cmd
	exited   chan struct{}
}

// State returns the state directory.
func (n *Node) State() string { return filepath.Join(n.Dir, "state") }

// PID returns the id of the node's process.
func (n *Node) PID() int {
	pids := n.PIDs()
	return pids[len(pids)-1]
}

// Output returns what the node has printed since it was last started.
func (n *Node) Output() string {
	text, _ := os.ReadFile(filepath.Join(n.Dir, "serve.log")) // A missing file counts as empty.
	return string(text)
}

// Command returns a torpor command for this node.
func (n *Node) Command(ctx context.Context, args ...string) *exec.Cmd {
	binary := n.Binary
	if n.Client != "" && len(args) > 0 && args[0] != "serve" && args[0] != "try" {
		binary = n.Client
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(append(os.Environ(), "TORPOR_STATE="+n.State()), n.Env...)
	return cmd
}

var listening = regexp.MustCompile(`listening on (\S+),`)

// Start starts the node, and returns once it takes commands.
func (n *Node) Start() error {
	log, err := os.Create(filepath.Join(n.Dir, "serve.log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	addr := n.Addr
	if addr == "" {
		addr = "127.0.0.1:0"
	}
	cmd := n.Command(context.Background(), append([]string{"serve", "--http", addr, "--api", "off"}, n.Flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if n.Within != nil {
		within := exec.Command(n.Within[0], append(n.Within[1:], cmd.Args...)...)
		cmd.Path, cmd.Args = within.Path, within.Args
	}
	n.passListener(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // cmd.ProcessState says how it ended.
		close(exited)
	}()
	n.cmd, n.exited = cmd, exited

	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); {
		if match := listening.FindStringSubmatch(n.Output()); match != nil {
			n.Addr = match[1]
			return nil
		}
		select {
		case <-exited:
			n.cmd = nil
			return fmt.Errorf("the node exited: %s\n%s", cmd.ProcessState, n.Output())
		case <-time.After(2 * time.Millisecond):
		}
	}
	n.Kill()
	return fmt.Errorf("the node did not start:\n%s", n.Output())
}

// Kill ends the node's process with no warning. Its apps run on.
func (n *Node) Kill() {
	killed := n.successors()
	n.signalSuccessors(syscall.SIGKILL)
	_ = n.cmd.Process.Kill() // The process may have exited.
	<-n.exited
	// No successor can outlive SIGKILL for long.
	_ = n.await("end", func() bool { return !slices.ContainsFunc(killed, HasThreads) })
	_ = n.awaitSuccessors()
	n.cmd = nil
}

// Stop shuts the node down, and with it every app. A node that is not running
// is an error, as apps may then be left.
func (n *Node) Stop() error { return n.end(syscall.SIGTERM) }

// Leave ends the node as for a restart. Its apps run on.
func (n *Node) Leave() error { return n.end(syscall.SIGUSR2) }

func (n *Node) end(signal syscall.Signal) error {
	if n.cmd == nil {
		return errors.New("the node is not running")
	}
	n.signalSuccessors(signal)
	_ = n.cmd.Process.Signal(signal) // If the process has exited, its state says how.
	select {
	case <-n.exited:
		state, err := n.cmd.ProcessState, n.awaitSuccessors()
		n.cmd = nil
		if !state.Success() {
			return fmt.Errorf("the node exited: %s\n%s", state, n.Output())
		}
		return err
	case <-time.After(waitTimeout):
		n.Kill()
		return fmt.Errorf("the node did not stop:\n%s", n.Output())
	}
}

// Running reports whether the node has been started, and not killed or stopped.
func (n *Node) Running() bool { return n.cmd != nil }

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 if it could not be run, or did not end
}

// Try runs a torpor command with the given standard input.
func (n *Node) Try(stdin string, args ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), 2*waitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := n.Command(ctx, args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Status: -1}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Run runs a torpor command that should succeed, and returns its standard output.
func (n *Node) Run(args ...string) (string, error) {
	r := n.Try("", args...)
	if r.Status != 0 {
		return r.Stdout, fmt.Errorf("torpor %s: exit status %d\n%s", strings.Join(args, " "), r.Status, r.Stderr)
	}
	return r.Stdout, nil
}
