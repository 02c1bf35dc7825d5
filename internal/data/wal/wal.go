// Package wal reads the transactions that are committed to a SQLite write-ahead log. It opens no connection and
// takes no lock, so the log's writers cannot tell. Package walstream's agent uses it for replication.
//
// Without a lock, nothing keeps SQLite from overwriting frames that have not been read. A
// [Reader] either proves that it has missed no frame, or returns [ErrLost].
package wal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// BufferSize is the size of the buffer that [Reader.Read] needs.
const BufferSize = 512 << 10

// ErrLost means that the database may have changed in a way that the reader has not seen.
var ErrLost = errors.New("the write-ahead log has been replaced, cut or overwritten")

// Sink receives committed pages, in the order of their transactions.
type Sink interface {
	// Page receives one page, and must not retain content. Pages are numbered from one.
	Page(number uint32, content []byte) error
	// Commit says that the pages so far form a committed state, in which the
	// database has the given number of pages.
	Commit(pages uint32)
}

// Reader follows the log at one path.
type Reader struct {
	path      string
	file      *os.File // kept open, so that no later file can reuse the inode
	info      fs.FileInfo
	header    header
	at        position // after the last commit that has been read
	delivered int64
	// isCut says that the last read ran into a partial frame at the end of the file.
	// PRAGMA journal_size_limit truncates an old generation in that way.
	isCut bool
}

// position is a place between two frames.
type position struct {
	offset int64
	sum    checksum // covers everything before offset
}

// Open returns a reader at the start of a log. It returns [ErrLost] if there is no log, or nothing in it.
func Open(path string) (*Reader, error) {
	// O_NONBLOCK is in case the app has replaced the log with a named pipe.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrLost
	}
	if err != nil {
		return nil, err
	}
	r := &Reader{path: path, file: file}
	if r.info, err = file.Stat(); err == nil {
		r.header, err = r.readHeader()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.at = position{offset: headerSize, sum: r.header.sum()}
	return r, nil
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// PageSize returns the size of the database's pages.
func (r *Reader) PageSize() int { return r.header.pageSize() }

// Delivered returns the size of all the frames that have been read so far, in bytes.
func (r *Reader) Delivered() int64 { return r.delivered }

// readHeader reads the log's header. It retries an invalid header, because the
// read may have raced with the write of a new header.
func (r *Reader) readHeader() (h header, _ error) {
	for range 3 {
		if _, err := r.file.ReadAt(h[:], 0); err != nil && !errors.Is(err, io.EOF) {
			return h, err
		} else if err == nil && h.isValid() {
			return h, nil
		}
	}
	return h, ErrLost
}

// Read gives the sink everything that has been committed since the last call. After an error
// the sink may have part of a transaction, and the reader is unusable.
func (r *Reader) Read(buffer []byte, to Sink) error {
	for {
		// Read the header first. If it is new, the old generation can gain no more frames.
		now, err := r.readHeader()
		if err != nil {
			return err
		}
		if err := r.readCommits(buffer, to); err != nil {
			return err
		}
		if now != r.header {
			if err := r.enter(now); err != nil {
				return err
			}
			continue
		}
		// If the header is still the same, no frame was overwritten before it was read.
		if now, err = r.readHeader(); err != nil {
			return err
		}
		if now == r.header {
			return r.checkCurrent()
		}
	}
}

// enter advances to the log's next generation, once the previous generation has been read to its end.
//
// A generation is written from the start of the file. So if the last commit that was read is still intact,
// the place after it had not been overwritten either, and no commit was missed there.
func (r *Reader) enter(next header) error {
	if !next.follows(&r.header) || r.at.offset == headerSize || r.isCut || !r.lastCommitIsIntact() {
		return ErrLost
	}
	r.header, r.at = next, position{offset: headerSize, sum: next.sum()}
	return nil
}

func (r *Reader) lastCommitIsIntact() bool {
	last := make(frame, frameHeaderSize)
	_, err := r.file.ReadAt(last, r.at.offset-int64(r.header.frameSize()))
	return err == nil && last.salts() == r.header.salts() && last.sum() == r.at.sum
}

// checkCurrent checks that the file is still the database's log, and that the last commit is intact.
// If a writer dies just as it commits, the next writer may overwrite that frame.
func (r *Reader) checkCurrent() error {
	info, err := os.Lstat(r.path)
	if err != nil || !os.SameFile(info, r.info) || r.at.offset > headerSize && !r.lastCommitIsIntact() {
		return ErrLost
	}
	return nil
}

// readCommits reads this generation as far as it has whole transactions.
func (r *Reader) readCommits(buffer []byte, to Sink) error {
	for {
		frames, full, err := r.readFrames(buffer, r.at)
		if err != nil {
			return err
		}
		for len(frames) > 0 && frames[len(frames)-1].commit() == 0 {
			frames = frames[:len(frames)-1]
		}
		if len(frames) == 0 && full {
			var found bool
			found, err = r.readLargeCommit(buffer, to)
			if !found {
				return err
			}
		} else {
			err = r.deliver(frames, to)
		}
		if err != nil || !full {
			return err
		}
	}
}

// readLargeCommit reads a transaction that does not fit in the buffer: once to see that it has ended, and again for the sink.
func (r *Reader) readLargeCommit(buffer []byte, to Sink) (found bool, _ error) {
	end := r.at
	for !found {
		frames, full, err := r.readFrames(buffer, end)
		if last := slices.IndexFunc(frames, func(f frame) bool { return f.commit() != 0 }); last >= 0 {
			frames, found = frames[:last+1], true
		} else if err != nil || !full {
			return false, err
		}
		end = end.after(frames)
	}
	for r.at.offset < end.offset {
		frames, _, err := r.readFrames(buffer, r.at)
		if err != nil {
			return true, err
		}
		if len(frames) == 0 {
			return true, ErrLost
		}
		left := (end.offset - r.at.offset) / int64(r.header.frameSize())
		if err := r.deliver(frames[:min(int64(len(frames)), left)], to); err != nil {
			return true, err
		}
	}
	if r.at != end {
		return true, ErrLost
	}
	return true, nil
}

// readFrames returns the valid frames from a position on, and whether they fill the buffer.
func (r *Reader) readFrames(buffer []byte, from position) (frames []frame, full bool, _ error) {
	r.isCut = false
	// Most reads find nothing new, and the next frame's salts are enough to tell.
	if n, _ := r.file.ReadAt(buffer[:frameHeaderSize], from.offset); n == frameHeaderSize && frame(buffer).salts() != r.header.salts() {
		return nil, false, nil
	}
	size := r.header.frameSize()
	room := len(buffer) / size
	n, err := r.file.ReadAt(buffer[:room*size], from.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	sum := from.sum
	for f := range slices.Chunk(frame(buffer[:n]), size) {
		r.isCut = len(f) < size
		if r.isCut || !f.isValid(&r.header, sum) {
			break
		}
		frames, sum = append(frames, f), f.sum()
	}
	return frames, len(frames) == room, nil
}

func (p position) after(frames []frame) position {
	return position{offset: p.offset + int64(len(frames)*len(frames[0])), sum: frames[len(frames)-1].sum()}
}

// deliver gives the sink committed frames, and skips a frame if a later frame in the batch has the same page.
func (r *Reader) deliver(frames []frame, to Sink) error {
	if len(frames) == 0 {
		return nil
	}
	for n, f := range frames {
		if slices.ContainsFunc(frames[n+1:], func(later frame) bool { return later.page() == f.page() }) {
			continue
		}
		if err := to.Page(f.page(), f.content()); err != nil {
			return err
		}
	}
	if pages := frames[len(frames)-1].commit(); pages != 0 {
		to.Commit(pages)
	}
	r.at, r.delivered = r.at.after(frames), r.delivered+int64(len(frames)*r.header.frameSize())
	return nil
}
