// Package accesslog writes a line of JSON for each request. Lines are queued and
// written in the background, so a request never waits for the disk.
package accesslog

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

const (
	maxQueued = 8192
	maxBatch  = 64 << 10
	// gather is how long lines may collect, so that a busy node writes many at once.
	gather = 20 * time.Millisecond
	// closeWait is how long a shutdown waits for a disk or a pipe that is stuck.
	closeWait = 5 * time.Second
)

// Log is an access log. Lines that its file cannot take in time are dropped and counted.
type Log struct {
	file    file
	log     *slog.Logger
	warning rate.Sometimes
	queue   chan *Entry
	dropped atomic.Int64 // since the last warning
	closing chan struct{}
	closed  chan struct{}
}

// Open returns a log that appends to the file at path. When the file reaches
// limit bytes, it is renamed to path.1.
func Open(path string, limit int64, log *slog.Logger) (*Log, error) {
	l := &Log{
		file: file{path: path, limit: limit}, log: log, warning: rate.Sometimes{Interval: time.Minute},
		queue: make(chan *Entry, maxQueued), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	if err := l.file.reopen(); err != nil {
		return nil, err
	}
	go l.run()
	return l, nil
}

// Add queues an entry, which then belongs to the log.
func (l *Log) Add(e *Entry) {
	e.bound()
	select {
	case l.queue <- e:
	default:
		l.dropped.Add(1)
	}
}

// Close writes what is queued. Entries added later are lost.
func (l *Log) Close() error {
	close(l.closing)
	select {
	case <-l.closed:
	case <-time.After(closeWait):
		l.log.Warn("writes to the access log are blocked, so its last lines are lost", "path", l.file.path)
	}
	return nil
}

func (l *Log) run() {
	defer close(l.closed)
	defer l.file.close()
	var batch bytes.Buffer
	for {
		select {
		case first := <-l.queue:
			if len(l.queue) < maxQueued/16 {
				time.Sleep(gather)
			}
			l.write(&batch, first)
		case <-l.closing:
			for len(l.queue) > 0 {
				l.write(&batch, <-l.queue)
			}
			return
		}
	}
}

// write appends first, and the entries queued behind it, in a single write. Lines therefore
// stay whole even while two processes share the file during an upgrade.
func (l *Log) write(batch *bytes.Buffer, first *Entry) {
	batch.Reset()
	encoder, lines := json.NewEncoder(batch), int64(1)
	_ = encoder.Encode(first) // A buffer takes any write.
	for ; len(l.queue) > 0 && batch.Len() < maxBatch; lines++ {
		_ = encoder.Encode(<-l.queue)
	}
	err := l.file.append(batch.Bytes())
	if err != nil {
		l.dropped.Add(lines)
	}
	if l.dropped.Load() > 0 {
		l.warning.Do(func() { l.log.Warn("the access log has dropped lines", "count", l.dropped.Swap(0), "error", err) })
	}
}
