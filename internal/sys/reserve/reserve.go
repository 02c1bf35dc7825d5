// Package reserve sets part of a disk aside, for when an app has filled the rest. The node draws on
// the reserve to start, to wake apps, and to run the commands that free space.
//
// The reserve is a directory of files that only occupy space. They are deleted a few at a time,
// because an app that is still writing takes whatever the node leaves free.
package reserve

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/sys/fstree"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// The reserve has up to maxPieces files of pieceSize bytes, and takes at most 1/diskShare of the disk.
	pieceSize = 256 << 10
	maxPieces = 128
	diskShare = 16
	// A disk counts as full if it has less than pieceSize bytes or minFiles inodes
	// free. That much is needed for a launch or a commit.
	minFiles = 16
	// maxDraws is how many times a write is retried, because an app may take the freed space first.
	maxDraws = 3
	// refillEvery is how often the reserve is checked, in case it has been drawn on.
	refillEvery = 30 * time.Second
)

// Reserve is the path of the reserve's directory. The zero value is an empty reserve.
type Reserve string

// Beside returns the reserve that is kept in the same directory as a file.
func Beside(file string) Reserve { return Reserve(filepath.Join(filepath.Dir(file), "reserve")) }

func (r Reserve) piece(n int) string { return filepath.Join(string(r), strconv.Itoa(n)) }

// disk returns the space of the reserve's disk, or an error if the reserve's directory does not exist.
func (r Reserve) disk() (fstree.Space, error) {
	space, err := fstree.SpaceOf(string(r))
	if space.Dir != string(r) {
		return space, fs.ErrNotExist
	}
	return space, err
}

// FreeIfFull frees a little space if the disk is full, and reports whether it freed any.
func (r Reserve) FreeIfFull() (drawn bool) {
	d, err := r.disk()
	wanted := 0
	switch {
	case err != nil:
	case d.FreeFiles < minFiles:
		wanted = minFiles - int(d.FreeFiles)
	case d.FreeBytes < pieceSize:
		wanted = 1
	}
	for n := maxPieces - 1; n >= 0 && wanted > 0; n-- {
		if os.Remove(r.piece(n)) == nil {
			wanted--
			drawn = true
		}
	}
	return drawn
}

// Retry calls write. If write fails and the disk is full, Retry draws on the reserve and calls write again.
func (r Reserve) Retry(write func() error) error {
	err := write()
	for draws := 0; err != nil && draws < maxDraws && r.FreeIfFull(); draws++ {
		err = write()
	}
	return err
}

// Fill recreates the missing pieces, for as long as that leaves a reserve's worth of space free.
func (r Reserve) Fill() {
	_ = os.Mkdir(string(r), 0o700) // If this fails, so does the next call.
	d, err := r.disk()
	pieces := int(min(d.Bytes/diskShare/pieceSize, maxPieces))
	for n := 0; err == nil && n < pieces; n++ {
		if info, err := os.Stat(r.piece(n)); err == nil && info.Size() == pieceSize {
			continue
		}
		if d, err = r.disk(); err == nil && d.FreeBytes > uint64(pieces+1)*pieceSize && d.FreeFiles > maxPieces {
			err = makePiece(r.piece(n))
		}
	}
}

func makePiece(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if err := allocate(f, 0, pieceSize); err != nil {
		return err
	}
	return f.Truncate(pieceSize)
}

// Refill keeps the reserve full, until ctx ends.
func (r Reserve) Refill(ctx context.Context) {
	for wait.For(ctx, refillEvery) == nil {
		r.Fill()
	}
}

// Extend allocates space for a file to grow into, if the disk has any. No app can
// take this space, unlike space that is drawn from a reserve.
func Extend(file string) {
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil {
		_ = allocate(f, info.Size(), pieceSize)
	}
}
