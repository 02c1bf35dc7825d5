// Package reserve sets some of a disk aside, for when an app has filled the rest. The node draws on it
// to start, to wake apps, and to take the commands that make room.
//
// The reserve is a directory of files that hold space and nothing else. It is given up a few files at
// a time, since an app that is still writing takes whatever the node leaves free.
package reserve

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// The reserve has up to maxPieces files of pieceSize, and no more than a diskShare'th of the disk.
	pieceSize = 256 << 10
	maxPieces = 128
	diskShare = 16
	// A disk is full with less than pieceSize bytes or minFiles files free, which is what a launch or a commit needs.
	minFiles = 16
	// maxDraws is how often a write is tried again, as an app may get to the room first.
	maxDraws = 3
	// refillEvery is how often a reserve is looked at, in case it has been drawn on.
	refillEvery = 30 * time.Second
)

// Reserve is the reserve's directory. The zero value has nothing to give.
type Reserve string

// Beside returns the reserve that is kept in the same directory as a file.
func Beside(file string) Reserve { return Reserve(filepath.Join(filepath.Dir(file), "reserve")) }

func (r Reserve) piece(n int) string { return filepath.Join(string(r), strconv.Itoa(n)) }

// disk is the state of a file system.
type disk struct{ size, free, freeFiles uint64 }

func (r Reserve) disk() (disk, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(string(r), &stat)
	d := disk{size: stat.Blocks * uint64(stat.Bsize), free: stat.Bavail * uint64(stat.Bsize), freeFiles: stat.Ffree}
	if stat.Files == 0 { // The file system makes them as it goes.
		d.freeFiles = 1<<64 - 1
	}
	return d, err
}

// Draw makes a little room if the disk is full, and reports whether it has.
func (r Reserve) Draw() (drawn bool) {
	d, err := r.disk()
	wanted := 0
	switch {
	case err != nil:
	case d.freeFiles < minFiles:
		wanted = minFiles - int(d.freeFiles)
	case d.free < pieceSize:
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

// Retry calls write, and again after drawing on the reserve if it fails on a full disk.
func (r Reserve) Retry(write func() error) error {
	err := write()
	for draws := 0; err != nil && draws < maxDraws && r.Draw(); draws++ {
		err = write()
	}
	return err
}

// Fill makes up what the reserve lacks, as far as that leaves a reserve's worth free for others.
func (r Reserve) Fill() {
	_ = os.Mkdir(string(r), 0o700) // Without it, the disk cannot be asked either.
	d, err := r.disk()
	pieces := int(min(d.size/diskShare/pieceSize, maxPieces))
	for n := 0; err == nil && n < pieces; n++ {
		if info, err := os.Stat(r.piece(n)); err == nil && info.Size() == pieceSize {
			continue
		}
		if d, err = r.disk(); err == nil && d.free > uint64(pieces+1)*pieceSize && d.freeFiles > maxPieces {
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

// Extend gives a file room to grow into, where the disk has any. Unlike what is drawn from a reserve, no app can take that.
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
