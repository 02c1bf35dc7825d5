package week

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// How long every app takes to listen, to do a tick or a job, and to stop.
const (
	bootTime = 10 * time.Millisecond
	workTime = 20 * time.Second
	stopTime = 100 * time.Millisecond
)

// moment is something that begins on the machine, in which a node may crash.
type moment int

const (
	starting moment = iota
	working
	stopping
	moments // how many there are
)

// run is a tick or a job as the app saw it.
type run struct {
	occurrence time.Time
	began      time.Time
	finished   bool // its answer was taken, or it exited by itself
}

// machine is what outlives a node: the launches, and what they have seen.
type machine struct {
	moments [moments]chan struct{} // heard only by whoever is waiting
	busy    sync.WaitGroup

	mu       sync.Mutex // guards the rest, and the runs
	launches map[name.ID]*launch
	runs     []*run
	starts   int           // of servers
	awake    time.Duration // of servers that have ended
}

func newMachine() *machine {
	m := &machine{launches: make(map[name.ID]*launch)}
	for i := range m.moments {
		m.moments[i] = make(chan struct{})
	}
	return m
}

func (m *machine) announce(what moment) {
	select {
	case m.moments[what] <- struct{}{}:
	default:
	}
}

// launch is a pretended process.
type launch struct {
	*machine
	label  runner.Label
	began  time.Time
	exited chan struct{}
	ending sync.Once
	exit   runner.Exit // set once exited is closed
}

func (m *machine) spawn(label runner.Label) *launch {
	l := &launch{machine: m, label: label, began: time.Now(), exited: make(chan struct{})}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.launches[label.ID] = l
	if label.Role == lifecycle.RoleJob {
		m.busy.Go(func() {
			l.work(label.Occurrence, func() error { l.end(runner.Exit{Known: true}); return nil })
		})
	} else {
		m.starts++
		m.announce(starting)
	}
	return l
}

func (l *launch) end(exit runner.Exit) {
	l.ending.Do(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.label.Role == lifecycle.RoleServer {
			l.awake += time.Since(l.began)
		}
		l.exit = exit
		close(l.exited)
	})
}

// work does the work of an occurrence and then reports it, unless it is stopped first.
func (l *launch) work(occurrence int64, report func() error) {
	r := &run{occurrence: time.Unix(occurrence, 0), began: time.Now()}
	l.mu.Lock()
	l.runs = append(l.runs, r)
	l.mu.Unlock()
	l.announce(working)
	select {
	case <-l.exited:
	case <-time.After(workTime):
		err := report()
		l.mu.Lock()
		defer l.mu.Unlock()
		r.finished = err == nil
	}
}

// serve answers one request.
func (l *launch) serve(conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	answer := func() error {
		_, err := io.WriteString(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
		return err
	}
	if occurrence, err := strconv.ParseInt(req.Header.Get("Torpor-Schedule-At"), 10, 64); err == nil {
		l.work(occurrence, answer)
	} else {
		_ = answer() // A probe need not wait for it.
	}
}

var errCrashed = errors.New("the node has crashed")

// view is one node's [runner.Runner]. Once the node has crashed, its
// connections break and nothing that it does reaches the machine.
type view struct {
	machine *machine
	alive   context.Context
}

func (v view) Start(_ context.Context, spec runner.Spec) (runner.Launch, error) {
	if v.alive.Err() != nil {
		return nil, errCrashed
	}
	if err := spec.Permit(); err != nil {
		return nil, err
	}
	return handle{v.machine.spawn(spec.Label), v.alive}, nil
}

func (v view) Recover(context.Context) (found []runner.Launch, _ error) {
	v.machine.mu.Lock()
	defer v.machine.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(v.machine.launches)) {
		found = append(found, handle{v.machine.launches[id], v.alive})
	}
	return found, nil
}

// handle is a launch through a node's view.
type handle struct {
	*launch
	alive context.Context
}

func (h handle) Label() runner.Label     { return h.label }
func (handle) Address() []string         { return nil }
func (h handle) Exited() <-chan struct{} { return h.exited }

// CopyOutput has nothing to copy. Unlike a real one it waits for the end, which
// spares a week a million polls.
func (h handle) CopyOutput(func(time.Time, []string)) error {
	h.await()
	return nil
}

// await returns once the launch has ended or the node has crashed.
func (h handle) await() {
	select {
	case <-h.exited:
	case <-h.alive.Done():
	}
}

func (h handle) Exit() runner.Exit {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.exit
}

func (h handle) Gone() (bool, error) {
	select {
	case <-h.exited:
		return true, nil
	default:
		return false, nil
	}
}

func (h handle) DialPort(ctx context.Context, _ int) (net.Conn, error) { return h.Dial(ctx) }

func (handle) Usage() (runner.Usage, error) { return runner.Usage{}, nil }

func (h handle) Dial(context.Context) (net.Conn, error) {
	if gone, _ := h.Gone(); gone || h.alive.Err() != nil || time.Since(h.began) < bootTime {
		return nil, runner.ErrNotListening
	}
	nodeEnd, appEnd := net.Pipe()
	h.busy.Go(func() {
		hangUp := func() { _ = appEnd.Close() }
		defer hangUp()
		defer context.AfterFunc(h.alive, hangUp)()
		h.serve(appEnd)
	})
	return nodeEnd, nil
}

func (h handle) Stop(context.Context, string, time.Duration) error {
	if gone, _ := h.Gone(); gone || h.alive.Err() != nil {
		return nil
	}
	h.announce(stopping)
	h.busy.Go(func() { // The signal has been sent, whatever becomes of the node.
		time.Sleep(stopTime)
		h.end(runner.Exit{Known: true, Signal: "TERM"})
	})
	h.await()
	return nil
}

func (h handle) Remove() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.alive.Err() == nil {
		delete(h.launches, h.label.ID)
	}
	return nil
}

// No app of the week's naps.
func (handle) Freeze() error                 { return errors.ErrUnsupported }
func (handle) Thaw() error                   { return nil }
func (handle) PageOut(context.Context) error { return errors.ErrUnsupported }
