// Package wal reads the transactions that are committed to a SQLite write-ahead log,
// with no connection and no lock, so that the log's writers cannot tell.
//
// Nothing then keeps SQLite from overwriting frames that have not been read. A [Reader]
// either proves that it has missed none, or returns [ErrLost].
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

// Sink is given pages in the order of their transactions, and only those that were committed.
type Sink interface {
	// Page may keep no reference to content. Pages are numbered from one.
	Page(number uint32, content []byte) error
	// Commit says that the pages so far make a state of the database, which has that many pages.
	Commit(pages uint32)
}

// Reader follows the log at one path.
type Reader struct {
	path      string
	file      *os.File // It stays open, so no later file can have its inode.
	info      fs.FileInfo
	header    header
	at        position // after the last commit that has been read
	delivered int64
	// isCut says that the last frames to be read ran into a part of one at the
	// end of the file. PRAGMA journal_size_limit leaves an old generation so.
	isCut bool
}

// position is a place between two frames.
type position struct {
	offset int64
	sum    checksum // of all before it
}

// Open returns a reader at the start of a log. It returns [ErrLost] if there is no log, or nothing in it.
func Open(path string) (*Reader, error) {
	// It must not wait for a pipe that the app has put in the log's place.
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

// readHeader tries again if it finds an invalid header, as it may have met the write of a new one.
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

// Read gives the sink all that has been committed since the last call.
// After an error the sink may have part of a transaction, and the reader is of no more use.
func (r *Reader) Read(buffer []byte, to Sink) error {
	for {
		// The header comes first: if it is new, no frame is added to the old generation any more.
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
		// If the header is still the same, nothing was overwritten before it had been read.
		if now, err = r.readHeader(); err != nil {
			return err
		}
		if now == r.header {
			return r.checkCurrent()
		}
	}
}

// enter goes on to the log's next generation, once the last has been read to its end.
//
// A generation is written from the start of the file. So while the last commit
// that was read is intact, so was the place after it, where no more were found.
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

// checkCurrent makes sure that the file is still the database's log, and that the last
// commit stands. If a writer dies just as it commits, the next may write over that frame.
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
	// Most looks find nothing new, and the next frame's salts are enough to tell.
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

// deliver gives the sink committed frames, but for those whose page comes again among them.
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
