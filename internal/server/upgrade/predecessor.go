package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

// Predecessor is the new process's connection to the old one.
type Predecessor struct {
	Offer        Offer
	HandoffState HandoffState // set by TakeOver

	wire   *wire
	stderr *os.File
	ticks  map[timers.Occurrence]chan timers.Result // each receives its tick's result, or is closed if no result will come
	asks   chan name.ID                             // the servers whose streams the old process should end

	mu      sync.Mutex // guards the fields below
	work    Work
	claimed map[timers.Occurrence]bool
	changed chan struct{} // closed and replaced whenever work changes
}

// Inherited returns the process that started this one as its successor, or nil if
// this is no upgrade. Call it before starting any child process.
func Inherited() (_ *Predecessor, err error) {
	if os.Getenv(envMarker) == "" {
		return nil, nil
	}
	unix.CloseOnExec(stderrFD)
	p := &Predecessor{stderr: os.NewFile(stderrFD, "stderr"), claimed: make(map[timers.Occurrence]bool), changed: make(chan struct{})}
	var m message
	if p.wire, err = newWire(os.NewFile(socketFD, "handover")); err == nil {
		m, _, err = p.wire.receive()
	}
	err = errors.Join(err, os.Unsetenv(envMarker))
	switch {
	case err != nil:
		return nil, fmt.Errorf("hear from the node that is running: %w", err)
	case m.Offer == nil || m.Offer.Protocol != protocol:
		return nil, errors.New("the node that is running is too new to hand over to this torpor")
	}
	p.Offer = *m.Offer
	return p, nil
}

// TakeOver tells the old process that this one has passed its check, and waits for the old process to
// freeze. It puts the inherited listeners in sockets, and returns the state directory's lock.
func (p *Predecessor) TakeOver(version string, sockets *Sockets) (lock *os.File, err error) {
	err = p.wire.send(message{Checked: version})
	for err == nil {
		var m message
		var file *os.File
		m, file, err = p.wire.receive()
		switch {
		case file == nil:
		case m.HandoffState != nil:
			p.inherit(*m.HandoffState)
			return file, nil
		default:
			sockets.inherit(m.Listener, file)
		}
	}
	return nil, errors.New("the node that is running called the upgrade off")
}

func (p *Predecessor) inherit(e HandoffState) {
	p.HandoffState, p.work = e, Work{InFlight: e.InFlight, Stopping: e.Stopping}
	p.ticks, p.asks = make(map[timers.Occurrence]chan timers.Result), make(chan name.ID, len(e.InFlight))
	for _, tick := range e.Ticks {
		p.ticks[tick] = make(chan timers.Result, 1)
	}
}

// Serving tells the old process that this one now serves, and switches to the node's real standard error.
func (p *Predecessor) Serving() error {
	return errors.Join(unix.Dup2(stderrFD, 2), p.stderr.Close(), p.wire.send(message{Serving: os.Getpid()}))
}

// WorkListener receives the old process's reports on its remaining work.
type WorkListener struct {
	InFlight func(byServer map[name.ID]int)
	Take     func(tcp.Connection)
	Tally    *usage.Tally
}

// Follow passes the old process's reports to the listener, until that process has finished or ctx ends.
func (p *Predecessor) Follow(ctx context.Context, listener WorkListener) {
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() { p.ask(ctx) })
	defer asking.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = p.wire.conn.Close() })

	var arriving arrival
	defer arriving.discard()
	for m, file, err := p.wire.receive(); err == nil; m, file, err = p.wire.receive() {
		switch {
		case m.Work != nil:
			p.note(*m.Work, listener)
		case m.Used != nil:
			for n, used := range m.Used {
				listener.Tally.Add(n, *used)
			}
		case m.Tick != nil:
			select {
			case p.ticks[m.Tick.Occurrence] <- m.Tick.Result:
			default:
			}
		case file != nil:
			if c, isWhole := arriving.add(m, file); isWhole {
				listener.Take(c)
			}
		}
		_ = file.Close() // file may be nil.
	}
	p.note(Work{}, listener)
	for _, result := range p.ticks {
		close(result)
	}
}

func (p *Predecessor) note(w Work, listener WorkListener) {
	listener.InFlight(w.InFlight)
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.changed)
	p.work, p.changed = w, make(chan struct{})
}

func (p *Predecessor) ask(ctx context.Context) {
	for {
		select {
		case server := <-p.asks:
			_ = p.wire.send(message{EndStreams: server}) // If the old process has gone, so have its streams.
		case <-ctx.Done():
			return
		}
	}
}

// EndStreams asks the old process to end its streams to a server. It does not block.
func (p *Predecessor) EndStreams(server name.ID) {
	select {
	case p.asks <- server:
	default: // The channel has room for each server once, so this request is a repeat.
	}
}

// Stopping implements [launcher.Predecessor].
func (p *Predecessor) Stopping(launch name.ID) bool {
	return slices.Contains(p.HandoffState.Stopping, launch)
}

// AwaitDone implements [launcher.Predecessor].
func (p *Predecessor) AwaitDone(ctx context.Context, launches ...name.ID) {
	for {
		p.mu.Lock()
		work, changed := p.work, p.changed
		p.mu.Unlock()
		if !slices.ContainsFunc(launches, func(id name.ID) bool { return work.InFlight[id] > 0 || slices.Contains(work.Stopping, id) }) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// Tick implements [timers.Predecessor]. Each result is given out only once.
func (p *Predecessor) Tick(o timers.Occurrence) func() timers.Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := p.ticks[o]
	if result == nil || p.claimed[o] {
		return nil
	}
	p.claimed[o] = true
	return func() timers.Result { return <-result }
}
