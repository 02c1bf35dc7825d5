package etcdtest

import (
	"context"
	"net"
	"sync"
	"time"
)

// stallPoll is how often a stalled connection checks whether it is still stalled.
const stallPoll = 5 * time.Millisecond

// Proxy forwards TCP connections to one address. A test can cut or stall them.
type Proxy struct {
	listener net.Listener
	target   string
	work     sync.WaitGroup

	mu      sync.Mutex      // guards the fields below
	current context.Context // ends the connections that are open
	end     context.CancelFunc
	stalls  func(client net.Addr) bool // nil if no connection is stalled
}

// NewProxy listens on a loopback address.
func NewProxy(target string) (*Proxy, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: l, target: target}
	p.current, p.end = context.WithCancel(context.Background())
	p.work.Go(p.accept)
	return p, nil
}

// Addr returns the address on which the proxy listens.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut closes every open connection, and each new one as it arrives.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
}

// Stall stops all bytes and closes nothing, as a network partition does.
func (p *Proxy) Stall() { p.StallIf(func(net.Addr) bool { return true }) }

// StallIf is Stall for the connections of some clients.
func (p *Proxy) StallIf(stalls func(client net.Addr) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalls = stalls
}

// Heal undoes Cut and Stall. The bytes that were stalled arrive late.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalls = nil
	if p.current.Err() != nil {
		p.current, p.end = context.WithCancel(context.Background())
	}
}

// Close stops the proxy, and closes its connections.
func (p *Proxy) Close() {
	_ = p.listener.Close() // Nothing was written.
	p.Cut()
	p.work.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		ctx := p.current
		p.mu.Unlock()
		p.work.Go(func() { p.join(ctx, client) })
	}
}

func (p *Proxy) join(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	var both sync.WaitGroup
	both.Go(func() { p.pass(ctx, client.RemoteAddr(), client, server) })
	both.Go(func() { p.pass(ctx, client.RemoteAddr(), server, client) })
	both.Wait()
}

func (p *Proxy) pass(ctx context.Context, client net.Addr, to, from net.Conn) {
	defer func() { _ = to.(*net.TCPConn).CloseWrite() }()
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		for p.isStalled(client) && ctx.Err() == nil {
			time.Sleep(stallPoll)
		}
		if ctx.Err() != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

func (p *Proxy) isStalled(client net.Addr) bool {
	p.mu.Lock()
	stalls := p.stalls
	p.mu.Unlock()
	return stalls != nil && stalls(client)
}
