package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

// maxResponseHead bounds what an app may send before a response's body.
const maxResponseHead = 1 << 20

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// conn is an HTTP/1.1 connection to an app, used by one exchange at a time.
type conn struct {
	net.Conn
	quick     io.ReadWriter
	reader    *bufio.Reader // reads through conn.Read
	raw       syscall.RawConn
	idleSince time.Time // zero until the connection has carried a request
	suspect   bool      // the last response should have had no body, and some apps send one anyway

	received   int      // bytes read during this exchange
	inBody     bool     // whether the response's head has been read
	beforeWait func()   // if not nil, called before each read from the socket
	refusal    error    // from a read; the response's parser may report only that the head is incomplete
	spelling   Spelling // of the latest response's head

	// These fields are set up once, so that an exchange allocates no closures.
	abort   func() // closes the socket; any goroutine may call it
	peek    func(fd uintptr)
	peekErr error
}

func newConn(nc net.Conn) *conn {
	c := &conn{Conn: nc, quick: socket.Quick(nc), reader: readers.Get().(*bufio.Reader)}
	c.reader.Reset(c)
	c.abort = func() { _ = nc.Close() }
	if sc, ok := Bottom(nc).(syscall.Conn); ok {
		c.raw, _ = sc.SyscallConn() // Without raw, the connection cannot be checked before reuse.
	}
	var one [1]byte
	c.peek = func(fd uintptr) { _, c.peekErr = syscall.Read(int(fd), one[:]) }
	return c
}

// Bottom returns the socket below a connection that wraps one, as TLS does.
func Bottom(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if !c.inBody && c.received > maxResponseHead {
		return 0, errors.New("the response's headers are too long")
	}
	if c.beforeWait != nil {
		c.beforeWait()
	}
	n, err := c.quick.Read(p)
	if err != nil && isRefusal(err) {
		c.refusal = err
	}
	c.received += n
	c.spelling.Scan(p[:n])
	return n, err
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*gate.Refusal](err)
	return refused
}

func (c *conn) Write(p []byte) (int, error) { return c.quick.Write(p) }

// quiet reports whether an idle connection is still open and has nothing to read.
// The next request would mistake stray bytes for its response.
func (c *conn) quiet() bool {
	return c.raw != nil && c.raw.Control(c.peek) == nil && errors.Is(c.peekErr, syscall.EAGAIN)
}

// retire disposes of an idle connection, skipping TIME_WAIT. Each request that cannot be repeated uses up a
// connection, and if each kept its port for a minute, a few hundred requests a second would exhaust the ports.
func (c *conn) retire() {
	if c.raw != nil {
		socket.SkipTimeWait(c.raw)
	}
	c.dispose()
}

// dispose closes the connection and returns its buffer to the pool.
func (c *conn) dispose() {
	c.abort()
	c.reader.Reset(nil)
	readers.Put(c.reader)
	c.reader = nil
}
