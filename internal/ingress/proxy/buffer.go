package proxy

import (
	"errors"
	"io"
	"sync"
)

const (
	bufferSize = 32 << 10
	// A body that fills its buffer switches to a wide buffer, which takes fewer
	// system calls, if fewer than maxWide are in use.
	wideSize, maxWide = 256 << 10, 64
)

var (
	buffers     = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	wideBuffers = sync.Pool{New: func() any { return new([wideSize]byte) }}
	wideInUse   = make(chan struct{}, maxWide)
)

// writeError is a failure of the side that a body is copied to.
type writeError struct{ error }

// copyBody copies from src until it ends.
func copyBody(dst io.Writer, src io.Reader) error {
	narrow := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(narrow)
	for {
		if n, ended, err := copyOnce(dst, src, narrow[:]); ended {
			return err
		} else if n < bufferSize {
			continue
		}
		select {
		case wideInUse <- struct{}{}:
			return copyWide(dst, src)
		default:
		}
	}
}

func copyWide(dst io.Writer, src io.Reader) error {
	wide := wideBuffers.Get().(*[wideSize]byte)
	defer func() { wideBuffers.Put(wide); <-wideInUse }()
	for {
		if _, ended, err := copyOnce(dst, src, wide[:]); ended {
			return err
		}
	}
}

func copyOnce(dst io.Writer, src io.Reader, buffer []byte) (n int, ended bool, err error) {
	n, err = src.Read(buffer)
	if n > 0 {
		if _, err := dst.Write(buffer[:n]); err != nil {
			return n, true, writeError{err}
		}
	}
	if errors.Is(err, io.EOF) {
		return n, true, nil
	}
	return n, err != nil, err
}
