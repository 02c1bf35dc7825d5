package walstream

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Fingerprint is a hash of what can be seen of a directory without reading its files. It changes when the data
// does, but not when SQLite only reads a database. Zero means that there is none.
type Fingerprint uint64

// FingerprintOf returns a directory's fingerprint. It returns zero if the directory has more than maxEntries,
// cannot be read, or has a file so new that another write might leave its timestamps as they are.
func FingerprintOf(dir string, maxEntries int) (sum Fingerprint) {
	var parents []string
	err := fstree.Walk(dir, func(it fstree.Item) error {
		parents = append(parents[:it.Depth], it.Name())
		maxEntries--
		switch info := it.Info; {
		case maxEntries < 0:
			return fs.SkipAll
		case info.IsDir(): // Its times change as SQLite's sidecars come and go.
			sum += hashOf(parents[1:], info.Mode())
		case isReadersSidecar(it), info.Mode().Type()&^fs.ModeSymlink != 0: // A socket or a pipe is not copied.
		case time.Since(info.ModTime()).Abs() <= snapshot.StampAge:
			return fs.SkipAll
		default:
			stamp := snapshot.StampOf(info)
			sum += hashOf(parents[1:], info.Mode(), int64(stamp.Inode), stamp.Changed, info.ModTime().UnixNano(), info.Size())
		}
		return nil
	})
	if err != nil {
		return 0
	}
	return max(sum, 1)
}

func hashOf(path []string, mode fs.FileMode, facts ...int64) Fingerprint {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d", path, mode, facts))
	return Fingerprint(binary.BigEndian.Uint64(sum[:]))
}

// isReadersSidecar reports whether an item is a file that SQLite makes even to read: an index, or an empty log.
func isReadersSidecar(it fstree.Item) bool {
	main, isSidecar := cutSidecar(it.Name())
	if !isSidecar || it.Info.Size() > 0 && it.Name() != main+shmSuffix {
		return false
	}
	_, err := it.Parent.Lstat(main)
	return err == nil
}
