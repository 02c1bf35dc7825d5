package logs

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	// checkSize is how many of the last consumed bytes a bookmark keeps a checksum
	// of, to detect a truncated spool.
	checkSize = 256
	// bookmarkFormat has a fixed width, so that a save overwrites the whole of the previous bookmark.
	bookmarkFormat = "%020d %08x %020d\n"
	bookmarkSize   = 20 + 1 + 8 + 1 + 20 + 1
)

// bookmark says how far a spool has been read. The zero value is the start.
type bookmark struct {
	offset int64
	check  uint32    // Of the checkSize bytes before offset.
	at     time.Time // The latest stamp given to a line.
}

// set moves the bookmark to offset. seen is the text that ends at that offset.
func (b *bookmark) set(offset int64, seen []byte) {
	b.offset = offset
	b.check = crc32.ChecksumIEEE(seen[max(0, len(seen)-checkSize):])
}

// follows reports whether seen is what came before the bookmark when it was set.
func (b *bookmark) follows(seen []byte) bool {
	return int64(len(seen)) == min(b.offset, checkSize) && crc32.ChecksumIEEE(seen) == b.check
}

// stamp advances the bookmark's time to modified, but not past now. Otherwise one
// future date on the file would be given to every later line.
func (b *bookmark) stamp(modified, now time.Time) {
	if modified.After(now) {
		modified = now.Round(0)
	}
	if modified.After(b.at) {
		b.at = modified
	}
}

// save overwrites the stored bookmark. It does not sync, because a bookmark has to
// survive only what the app survives: the end of the node's process.
func (b *bookmark) save(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, bookmarkFormat, b.offset, b.check, b.at.UnixNano())
	return errors.Join(err, file.Close())
}

// loadBookmark reads what save wrote. A missing or damaged bookmark is the start.
func loadBookmark(path string) (bookmark, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return bookmark{}, nil
	}
	if err != nil {
		return bookmark{}, err
	}
	text, err := io.ReadAll(io.LimitReader(file, bookmarkSize))
	if err := errors.Join(err, file.Close()); err != nil {
		return bookmark{}, err
	}
	var b bookmark
	var nanos int64
	if _, err := fmt.Sscanf(string(text), bookmarkFormat, &b.offset, &b.check, &nanos); err != nil || b.offset < 0 {
		return bookmark{}, nil
	}
	b.at = time.Unix(0, nanos)
	return b, nil
}
