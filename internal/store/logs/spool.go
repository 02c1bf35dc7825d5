package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxBacklog is the most that one call of Drain reads.
	maxBacklog = 20 << 20
	// freeStep is how much consumed output may pile up before it is freed.
	freeStep = 256 << 10
)

// Spool is the file in which a launch's output waits for the node to drain it, even while
// no node is running. A writer appends to the file directly, or writes to a pipe that is
// given to [Spool.Feed]. A Spool is safe for concurrent use.
type Spool struct {
	// punch frees the start of the file and leaves its size alone.
	punch func(f *os.File, length int64) error

	feed    *feed        // nil unless it is fed from a pipe
	drained atomic.Int64 // the offset of mark, for callers that cannot wait for mu

	mu      sync.Mutex // Serialises calls, and guards the fields below.
	file    *os.File
	mark    bookmark
	resumed bool  // Whether mark has been loaded.
	freed   int64 // Everything before this offset is known to be a hole.
}

// OpenSpool opens the spool at path, creating it if need be. Writers must open
// it with O_APPEND. How far it has been read is kept in path + ".offset", which
// whoever removes the spool should remove too.
func OpenSpool(path string) (*Spool, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open spool: %w", err)
	}
	return &Spool{punch: punchHole, file: file}, nil
}

// Close releases the spool without draining or removing it.
func (s *Spool) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.feed != nil {
		err = s.feed.close()
	}
	return errors.Join(err, s.file.Close())
}

// Drain emits, in bounded batches, the lines finished since the last call by
// this node or the one before it. It never waits for more. With final, it also
// emits an unfinished last line. Of a backlog over 20 MiB it keeps the newest
// 20 MiB, after a line that says how much it dropped.
//
// Lines are stamped with the time of the file's last write, kept between the
// previous stamp and the present. emit may keep lines, but not use the Spool.
func (s *Spool) Drain(final bool, emit func(at time.Time, lines []string)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lost error
	if s.feed != nil {
		lost = s.feed.flush(final)
	}
	if err := errors.Join(lost, s.drain(final, emit)); err != nil {
		return fmt.Errorf("drain spool: %w", err)
	}
	return nil
}

func (s *Spool) drain(final bool, emit func(time.Time, []string)) error {
	if err := s.findPlace(); err != nil {
		return err
	}
	defer func() { s.drained.Store(s.mark.offset) }()
	info, err := s.file.Stat()
	if err != nil || info.Size() <= s.mark.offset {
		return err
	}
	s.mark.stamp(info.ModTime(), time.Now())

	// Draining continues even if the bookmark cannot be saved: the disk may be
	// full, and draining is what frees space.
	var unsaved error
	for s.mark.offset < info.Size() {
		before := s.mark.offset
		lines, err := s.next(info.Size(), final)
		if err != nil {
			return err
		}
		if s.mark.offset == before {
			break
		}
		if len(lines) > 0 {
			emit(s.mark.at, lines)
		}
		unsaved = s.mark.save(s.markPath())
	}
	return errors.Join(unsaved, s.free())
}

func (s *Spool) markPath() string { return s.file.Name() + ".offset" }

// findPlace loads the bookmark if necessary, and rewinds it if the file has been truncated.
// A writer that has the file itself, and not a pipe, can truncate it.
func (s *Spool) findPlace() (err error) {
	if !s.resumed {
		if s.mark, err = loadBookmark(s.markPath()); err != nil {
			return err
		}
		s.resumed = true
	}
	seen, _, err := s.readAround(s.mark.offset, 0)
	if err == nil && !s.mark.follows(seen) {
		s.rewind()
	}
	return err
}

func (s *Spool) rewind() {
	s.mark.set(0, nil)
	s.freed = 0
}

// next moves the bookmark over one batch of the file's first size bytes, and
// returns the lines in it. The bookmark stays if there is nothing to consume.
func (s *Spool) next(size int64, final bool) ([]string, error) {
	backlog := size - s.mark.offset
	if backlog > maxBacklog {
		return s.skip(size - maxBacklog)
	}
	seen, fresh, err := s.readAround(s.mark.offset, min(backlog, batchSize))
	if err != nil || !s.mark.follows(seen) {
		return nil, err // If it was truncated just now, the next Drain rewinds.
	}
	lines, n := splitLines(string(fresh), final && int64(len(fresh)) == backlog)
	s.mark.set(s.mark.offset+int64(n), append(seen, fresh[:n]...))
	return lines, nil
}

// skip moves the bookmark to the first line that starts at or soon after
// offset, and returns a notice of the loss.
func (s *Spool) skip(offset int64) ([]string, error) {
	seen, fresh, err := s.readAround(offset, maxText)
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(seen, []byte("\n")) {
		n := bytes.IndexByte(fresh, '\n') + 1
		offset, seen = offset+int64(n), append(seen, fresh[:n]...)
	}
	notice := fmt.Sprintf("[torpor dropped %d bytes of output: more than %d MiB was waiting to be read]",
		offset-s.mark.offset, maxBacklog>>20)
	s.mark.set(offset, seen)
	return []string{notice}, nil
}

// readAround returns up to checkSize bytes before offset and up to n bytes after it. Both
// come from one read, so checking the first part also validates the second.
func (s *Spool) readAround(offset, n int64) (before, after []byte, err error) {
	back := min(offset, checkSize)
	buf := make([]byte, back+n)
	got, err := s.file.ReadAt(buf, offset-back)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	cut := min(got, int(back))
	return buf[:cut:cut], buf[cut:got], nil
}

// splitLines returns the finished lines in text, or with final all of them,
// and how many bytes they took. It drops the zeros that a hole reads as.
func splitLines(text string, final bool) (lines []string, n int) {
	size := len(text)
	for {
		text = strings.TrimLeft(text, "\x00")
		line, rest, finished := cutLine(text)
		if text == "" || !finished && !final {
			return lines, size - len(text)
		}
		lines, text = append(lines, line), rest
	}
}

// free gives consumed output back to the filesystem, except for the bytes
// that the bookmark checks.
func (s *Spool) free() error {
	end := s.mark.offset - checkSize
	if end-s.freed < freeStep {
		return nil
	}
	err := s.punch(s.file, end)
	if errors.Is(err, errors.ErrUnsupported) {
		return s.truncateIfCaughtUp()
	}
	if err == nil {
		s.freed = end
	}
	return err
}

// truncateIfCaughtUp frees space on a filesystem that cannot punch holes. It loses whatever
// another process appends between the check of the size and the truncation.
func (s *Spool) truncateIfCaughtUp() error {
	if s.feed != nil {
		s.feed.mu.Lock()
		defer s.feed.mu.Unlock()
	}
	info, err := s.file.Stat()
	if err != nil || info.Size() != s.mark.offset {
		return err
	}
	if err := s.file.Truncate(0); err != nil {
		return err
	}
	s.rewind()
	return s.mark.save(s.markPath())
}
