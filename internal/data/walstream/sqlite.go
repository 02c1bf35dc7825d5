package walstream

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// This file has the little that the node reads of SQLite's files, from https://www.sqlite.org/fileformat2.html.

const (
	magic        = "SQLite format 3\x00"
	journalMagic = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"

	walSuffix     = "-wal"
	shmSuffix     = "-shm"
	journalSuffix = "-journal"
)

var sidecarSuffixes = []string{walSuffix, shmSuffix, journalSuffix}

// cutSidecar returns the path of the database that a file would belong to, going by its name.
func cutSidecar(at string) (main string, found bool) {
	for _, suffix := range sidecarSuffixes {
		if main, found := strings.CutSuffix(at, suffix); found {
			return main, true
		}
	}
	return "", false
}

// isIndexSize reports whether a -shm file of that size can be a log's index.
// SQLite rebuilds a missing index, so an index is not copied.
func isIndexSize(size int64) bool { return size <= 3 || size%4096 == 0 }

// header is the first 100 bytes of a database file.
type header [100]byte

func readHeader(f *os.File) (h header) {
	_, _ = f.ReadAt(h[:], 0) // What a short file lacks stays zero.
	return h
}

func hasMagic(f *os.File) bool {
	h := readHeader(f)
	return string(h[:len(magic)]) == magic
}

// pageSize returns the database's page size, or plainBlockSize if the header has no valid size.
func (h header) pageSize() int {
	switch size := int(binary.BigEndian.Uint16(h[16:])); {
	case size == 1:
		return 65536
	case size < 512 || size&(size-1) != 0:
		return plainBlockSize
	default:
		return size
	}
}

// fits reports whether a file of that size has all the pages that the header counts.
func (h header) fits(size int64) bool {
	isCountValid := [4]byte(h[24:]) == [4]byte(h[92:])
	return size > 0 && (!isCountValid || int64(binary.BigEndian.Uint32(h[28:]))*int64(h.pageSize()) <= size)
}

// lock is the strongest lock that another process holds on a database.
type lock int

const (
	unlocked lock = iota
	shared
	exclusive
)

// lockOn asks the kernel about the bytes that SQLite locks, and takes no lock itself.
func lockOn(f *os.File) (lock, error) {
	const sharedFirst, sharedSize = 0x40000002, 510
	asked := unix.Flock_t{Type: unix.F_WRLCK, Start: sharedFirst, Len: sharedSize}
	if err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &asked); err != nil {
		return unlocked, os.NewSyscallError("ask for its locks", err)
	}
	switch asked.Type {
	case unix.F_WRLCK:
		return exclusive, nil
	case unix.F_RDLCK:
		return shared, nil
	}
	return unlocked, nil
}

// journalState says what SQLite would do with a rollback journal that it found.
type journalState int

const (
	// cold is a journal that is missing or finished, and would be ignored.
	cold journalState = iota
	// hot is a journal that would be rolled back.
	hot
	// multiple is the hot journal of a transaction over several databases. It names another
	// file by its absolute path, so a copy elsewhere would not be rolled back.
	multiple
)

func (t *tracker) journalState(database string, info fs.FileInfo) (journalState, error) {
	if info == nil || info.Size() == 0 {
		return cold, nil
	}
	f, err := t.open(database + journalSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return cold, errUnstable
	}
	if err != nil {
		return cold, err
	}
	defer func() { _ = f.Close() }()
	var first [1]byte
	var last [len(journalMagic)]byte
	if _, err := f.ReadAt(first[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return cold, err
	}
	if first[0] == 0 {
		return cold, nil
	}
	_, _ = f.ReadAt(last[:], max(info.Size()-int64(len(last)), 0)) // If the journal has shrunk, the caller's second stat notices.
	if string(last[:]) == journalMagic {
		return multiple, nil
	}
	return hot, nil
}
