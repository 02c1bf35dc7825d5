package fakenode

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Program is the code of a launch. It returns its exit status, and must return soon once [Process.Alive] has ended.
type Program func(*Process) int

// machine is what outlives a node: its launches.
type machine struct {
	program     Program
	outputAtEnd bool
	busy        sync.WaitGroup

	mu        sync.Mutex // guards the rest
	lastPID   int
	processes []*Process // those that have not been removed, oldest first
}

// Process is a launch, as its program sees it.
type Process struct {
	runner.Spec
	PID       int
	Alive     context.Context // ends when the process has exited or been killed
	Signalled context.Context // ends when the node asks the process to stop, or with Alive

	machine     *machine
	die, signal context.CancelFunc

	mu       sync.Mutex // guards the rest
	listener *listener  // nil until it listens
	output   []string   // the lines that the node has not collected
	exit     runner.Exit
}

func (m *machine) spawn(spec runner.Spec) *Process {
	p := &Process{Spec: spec, machine: m}
	p.Alive, p.die = context.WithCancel(context.Background())
	p.Signalled, p.signal = context.WithCancel(p.Alive)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastPID++
	p.PID = m.lastPID
	m.processes = append(m.processes, p)
	m.busy.Go(func() { p.end(runner.Exit{Known: true, Status: m.program(p)}) })
	return p
}

func (m *machine) all() []*Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.processes)
}

func (m *machine) running() []*Process {
	return slices.DeleteFunc(m.all(), func(p *Process) bool { return p.Alive.Err() != nil })
}

func (m *machine) powerOff() {
	for _, p := range m.all() {
		p.kill()
	}
	m.busy.Wait()
}

func (p *Process) end(exit runner.Exit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Alive.Err() == nil {
		p.exit = exit
		p.die()
	}
}

func (p *Process) kill() { p.end(runner.Exit{Known: true, Signal: "SIGKILL"}) }

// Environment returns the process's variables.
func (p *Process) Environment() map[string]string {
	variables := make(map[string]string)
	for _, variable := range p.Env {
		key, value, _ := strings.Cut(variable, "=")
		variables[key] = value
	}
	return variables
}

// Print adds a line to the process's output.
func (p *Process) Print(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output = append(p.output, line)
}

// Sleep waits for a time, and reports whether the process is still alive.
func (p *Process) Sleep(d time.Duration) bool { return wait.For(p.Alive, d) == nil }

// Listen serves HTTP until the process is signalled, and then cuts the requests in flight.
func (p *Process) Listen(h http.Handler) {
	l, server := newListener(p.Signalled), &http.Server{Handler: h}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = l
	context.AfterFunc(p.Signalled, func() { _ = server.Close() })
	p.machine.busy.Go(func() { _ = server.Serve(l) }) // Serve always ends with an error.
}

// PIDs returns the processes that are running, oldest first.
func (n *Node) PIDs() (pids []int) {
	for _, p := range n.machine.running() {
		pids = append(pids, p.PID)
	}
	return pids
}

// KillProcess ends a process as SIGKILL would.
func (n *Node) KillProcess(pid int) {
	for _, p := range n.machine.all() {
		if p.PID == pid {
			p.kill()
		}
	}
}

// AssertNothingRuns checks that every launch has ended and been removed.
func (n *Node) AssertNothingRuns() {
	n.t.Helper()
	synctest.Wait()
	check.Equal(n.t, "launches left", len(n.machine.all()), 0)
}

// nodeRunner is one node's [runner.Runner]. Once that node has crashed, its
// connections break and nothing that it does reaches the machine.
type nodeRunner struct {
	machine *machine
	alive   context.Context
}

func (r nodeRunner) Start(_ context.Context, spec runner.Spec) (runner.Launch, error) {
	if r.alive.Err() != nil {
		return nil, errors.New("the node has crashed")
	}
	if spec.Permit != nil {
		if err := spec.Permit(); err != nil {
			return nil, err
		}
	}
	return launch{process: r.machine.spawn(spec), node: r.alive}, nil
}

func (r nodeRunner) Recover(context.Context) (found []runner.Launch, _ error) {
	for _, p := range r.machine.all() {
		found = append(found, launch{process: p, node: r.alive})
	}
	return found, nil
}

// PublicListeners implements [runner.Surveyor]. No fake process has a public listener.
func (nodeRunner) PublicListeners(...name.ID) (map[name.ID][]netip.AddrPort, error) {
	return map[name.ID][]netip.AddrPort{}, nil
}

// launch is a process, as one node sees it.
type launch struct {
	process *Process
	node    context.Context // ends when that node crashes
}

func (l launch) Label() runner.Label        { return l.process.Label }
func (l launch) Exited() <-chan struct{}    { return l.process.Alive.Done() }
func (l launch) Gone() (bool, error)        { return l.process.Alive.Err() != nil, nil }
func (launch) Address() []string            { return nil }
func (launch) Usage() (runner.Usage, error) { return runner.Usage{}, nil }
func (launch) Freeze() error                { return nil }
func (launch) Thaw() error                  { return nil }

func (l launch) Exit() runner.Exit {
	l.process.mu.Lock()
	defer l.process.mu.Unlock()
	return l.process.exit
}

func (l launch) CopyOutput(emit func(time.Time, []string)) error {
	p := l.process
	if p.machine.outputAtEnd {
		l.awaitEnd()
	}
	p.mu.Lock()
	lines := p.output
	p.output = nil
	p.mu.Unlock()
	if len(lines) > 0 {
		emit(time.Now(), lines)
	}
	return nil
}

// awaitEnd returns once the process has ended or the node has crashed.
func (l launch) awaitEnd() {
	select {
	case <-l.Exited():
	case <-l.node.Done():
	}
}

func (l launch) DialPort(ctx context.Context, _ int) (net.Conn, error) { return l.Dial(ctx) }

func (l launch) Dial(context.Context) (net.Conn, error) {
	p := l.process
	p.mu.Lock()
	listening := p.listener
	p.mu.Unlock()
	if listening == nil || p.Signalled.Err() != nil || l.node.Err() != nil {
		return nil, runner.ErrNotListening
	}
	c, err := listening.dial()
	if err != nil {
		return nil, runner.ErrNotListening
	}
	return &conn{Conn: c, forget: context.AfterFunc(l.node, func() { _ = c.Close() })}, nil
}

func (l launch) Stop(ctx context.Context, _ string, grace time.Duration) error {
	if l.node.Err() != nil {
		return nil
	}
	l.process.signal()
	select {
	case <-l.Exited():
	case <-l.node.Done():
	case <-ctx.Done():
	case <-time.After(grace):
	}
	if l.node.Err() == nil {
		l.process.kill()
	}
	return nil
}

func (l launch) Remove() error {
	m := l.process.machine
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.node.Err() == nil {
		m.processes = slices.DeleteFunc(m.processes, func(p *Process) bool { return p == l.process })
	}
	return nil
}
