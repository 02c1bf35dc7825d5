package proxy

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

// These are the parts of RFC 6455's frame header.
const (
	finalBit, opcodeBits = 0x80, 0x0f // of the first byte
	maskBit, lengthBits  = 0x80, 0x7f // of the second
	opPing, opPong       = 0x9, 0xa
	maxControl           = 125      // the longest payload of a ping or a pong
	length16, length64   = 126, 127 // the lengths that say that the real length follows
	maskSize             = 4
)

var errBadFrame = errors.New("a WebSocket frame is malformed")

// webSocket is one end of a kept WebSocket: the connection to the visitor, or that to the app. The edge
// answers the pings of both ends itself, so that neither depends on the other being awake. Every other frame
// is read and written unchanged, so extensions such as compression go on working.
type webSocket struct {
	net.Conn
	isApp  bool
	other  *webSocket
	reader *bufio.Reader
	unread int64 // what is left of the frame that is being read
	// senders counts the goroutines that write pings and pongs. Each ends once the connection is closed.
	senders *sync.WaitGroup

	writing sync.Mutex // held during a write; guards inFrame
	inFrame bool       // only part of a frame has been written, so no other may be
	mu      sync.Mutex // guards control
	control []byte     // a ping or a pong that waits to be written
}

// keepWebSocket wraps both ends of a WebSocket, and pings the visitor from time to time. fromVisitor and fromApp have
// been read from the connections already. The caller must close both ends before it calls done.
func keepWebSocket(visitor, app net.Conn, fromVisitor, fromApp []byte) (keptVisitor, keptApp net.Conn, done func()) {
	const readAhead = 512 // This takes a small frame in one call. Larger reads bypass it.
	senders := new(sync.WaitGroup)
	wrap := func(conn net.Conn, first []byte) *webSocket {
		return &webSocket{Conn: conn, senders: senders, reader: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(first), conn), readAhead)}
	}
	v, a := wrap(visitor, fromVisitor), wrap(app, fromApp)
	v.other, a.other = a, v
	a.isApp = true

	closed := make(chan struct{})
	senders.Go(func() {
		for tick := time.Tick(heartbeatPause); ; {
			select {
			case <-tick:
				v.send(opPing, nil)
			case <-closed:
				return
			}
		}
	})
	return v, a, func() {
		close(closed)
		senders.Wait()
	}
}

// Read returns the next bytes of a frame that is not a ping or a pong. It never returns parts of two frames.
func (w *webSocket) Read(p []byte) (int, error) {
	if err := w.awaitFrame(); err != nil {
		return 0, err
	}
	n, err := w.reader.Read(p[:min(int64(len(p)), w.unread)])
	w.unread -= int64(n)
	return n, err
}

// awaitFrame takes pings and pongs until another frame has begun.
func (w *webSocket) awaitFrame() error {
	for w.unread == 0 {
		opcode, header, payload, err := w.peekFrame()
		switch {
		case err != nil:
			return err
		case opcode != opPing && opcode != opPong:
			w.unread = header + payload
		case payload > maxControl:
			return errBadFrame
		default:
			if err := w.takeControl(opcode, header, payload); err != nil {
				return err
			}
		}
	}
	return nil
}

// peekFrame returns the opcode of the next frame, and the sizes of its two parts.
func (w *webSocket) peekFrame() (opcode byte, header, payload int64, _ error) {
	start, err := w.reader.Peek(2)
	if err != nil {
		return 0, 0, 0, err
	}
	opcode, header, payload = start[0]&opcodeBits, 2, int64(start[1]&lengthBits)
	isMasked := start[1]&maskBit != 0
	if payload >= length16 {
		header = 4
		if payload == length64 {
			header = 10
		}
		if start, err = w.reader.Peek(int(header)); err != nil {
			return 0, 0, 0, err
		}
		var length [8]byte
		copy(length[10-header:], start[2:])
		payload = int64(binary.BigEndian.Uint64(length[:]))
	}
	if isMasked {
		header += maskSize
	}
	if payload < 0 || payload > math.MaxInt64-header {
		return 0, 0, 0, errBadFrame
	}
	return opcode, header, payload, nil
}

// takeControl reads a ping or a pong, and answers a ping.
func (w *webSocket) takeControl(opcode byte, header, payload int64) error {
	frame := make([]byte, header+payload)
	if _, err := io.ReadFull(w.reader, frame); err != nil {
		return err
	}
	if frame[1]&maskBit != 0 {
		mask(frame[header:], frame[header-maskSize:header])
	}
	if opcode == opPing {
		w.send(opPong, frame[header:])
	}
	return nil
}

func mask(payload, key []byte) {
	for n := range payload {
		payload[n] ^= key[n%maskSize]
	}
}

// send writes a ping or a pong once no other frame is in the way. It does not block, since the other
// end may not be reading. A later pong replaces one that still waits, as the protocol allows.
func (w *webSocket) send(opcode byte, payload []byte) {
	frame := []byte{finalBit | opcode, byte(len(payload))}
	if w.isApp { // A client masks its frames.
		key := make([]byte, maskSize)
		_, _ = rand.Read(key) // Read never fails.
		mask(payload, key)
		frame[1] |= maskBit
		frame = append(frame, key...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.control == nil {
		w.senders.Go(func() {
			w.writing.Lock()
			defer w.writing.Unlock()
			w.writeControl()
		})
	} else if opcode == opPing {
		return
	}
	w.control = slices.Concat(frame, payload)
}

// writeControl writes the ping or pong that waits, if any, between two frames. The caller holds w.writing.
func (w *webSocket) writeControl() {
	if w.inFrame {
		return
	}
	w.mu.Lock()
	frame := w.control
	w.control = nil
	w.mu.Unlock()
	if frame != nil {
		_, _ = w.Conn.Write(frame) // If the connection is broken, its reader finds that out.
	}
}

// Write takes what the other end's Read has just returned, on the same goroutine.
func (w *webSocket) Write(p []byte) (int, error) {
	w.writing.Lock()
	defer w.writing.Unlock()
	n, err := w.Conn.Write(p)
	w.inFrame = w.other.unread > 0
	w.writeControl()
	return n, err
}

// CloseWrite passes on the other end's EOF.
func (w *webSocket) CloseWrite() error {
	if half, ok := w.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
