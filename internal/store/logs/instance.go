package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// generations is how many files a log is spread over. Lines are appended to generation 0,
// "<instance>.0.log". When that file is full, each file is renamed to the next number, and the last is
// dropped. Files are only ever dropped oldest first, which is how a reader can tell where to continue.
const generations = 4

// instanceLog is one instance's files. It exists only while it has users.
type instanceLog struct {
	dir      string
	instance name.ID
	users    int // Guarded by the Store.

	mu    sync.Mutex    // Serialises work on the files, and guards grown.
	grown chan struct{} // Closed by the next append; nil if no reader has asked.
}

func (l *instanceLog) path(generation int) string {
	return filepath.Join(l.dir, fmt.Sprintf("%s.%d.log", l.instance, generation))
}

// append writes records, starting a new file wherever one would pass fileLimit.
func (l *instanceLog) append(records []byte, fileLimit int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	for len(records) > 0 {
		file, err := os.OpenFile(l.path(0), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		records, err = fill(file, records, fileLimit)
		if err := errors.Join(err, file.Close()); err != nil || len(records) == 0 {
			return err
		}
		if err := l.rotate(); err != nil {
			return err
		}
	}
	return nil
}

// fill appends the whole records that fit within limit and returns the rest.
// An empty file takes one record whatever its size.
func fill(file *os.File, records []byte, limit int64) (rest []byte, err error) {
	size, err := endTornRecord(file)
	if err != nil {
		return nil, err
	}
	room := min(max(limit-size, 0), int64(len(records)))
	n := bytes.LastIndexByte(records[:room], '\n') + 1
	if n == 0 && size == 0 {
		n = bytes.IndexByte(records, '\n') + 1
	}
	_, err = file.Write(records[:n])
	return records[n:], err
}

// endTornRecord adds a newline to a last record that a crash or a full disk cut short, so
// that the next record starts on its own line. It returns the file's size.
func endTornRecord(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return 0, err
	}
	var last [1]byte
	if _, err := file.ReadAt(last[:], info.Size()-1); err != nil || last[0] == '\n' {
		return info.Size(), err
	}
	_, err = file.WriteString("\n")
	return info.Size() + 1, err
}

func (l *instanceLog) rotate() error {
	for g := generations - 1; g > 0; g-- {
		if err := os.Rename(l.path(g-1), l.path(g)); unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}

// open returns the log's files as they are now, oldest first, and a channel
// that closes when there may be more. The caller closes the segments.
func (l *instanceLog) open() ([]segment, <-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var segments []segment
	for g := generations - 1; g >= 0; g-- {
		seg, err := openSegment(l.path(g))
		if err == nil {
			segments = append(segments, seg)
		} else if unlessMissing(err) != nil {
			closeSegments(segments)
			return nil, nil, err
		}
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return segments, l.grown, nil
}

// dropOldest deletes the log's oldest file unless that was written to after
// cutoff, and returns how many bytes it freed.
func (l *instanceLog) dropOldest(cutoff time.Time) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := generations - 1; g >= 0; g-- {
		info, err := os.Stat(l.path(g))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil || info.ModTime().After(cutoff) {
			return 0, err
		}
		return info.Size(), os.Remove(l.path(g))
	}
	return 0, nil
}

func (l *instanceLog) remove() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := generations - 1; g >= 0; g-- {
		if err := os.Remove(l.path(g)); unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
