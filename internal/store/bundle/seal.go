package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// smallTree is the most entries that are synced one by one. Past it, one sync
// of the whole filesystem is likely to be quicker.
const smallTree = 100

// Seal makes dir and everything in it read-only and durable. The owner and the
// group can read everything, search every directory, and run what the owner
// could run. Seal follows no link and changes no link's target.
//
// If the tree was built by a user of its own, builder names that user, and the
// tree goes to root and the builder's group. Anything in it that could be a
// third party's is then an error.
//
// No process may be changing the tree. An interrupted call can be repeated.
func Seal(dir string, builder *Owner) error {
	entries := 0
	err := walk(dir, func(it item) error {
		entries++
		return seal(it, builder)
	})
	if err == nil {
		err = syncTree(dir, entries)
	}
	if err != nil {
		return fmt.Errorf("seal %s: %w", dir, err)
	}
	return nil
}

// Sync makes dir and everything in it durable.
func Sync(dir string) error {
	entries := 0
	if err := walk(dir, func(item) error { entries++; return nil }); err != nil {
		return err
	}
	return syncTree(dir, entries)
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error { return syncAndClose(os.Open(dir)) }

func syncTree(dir string, entries int) error {
	if entries <= smallTree {
		return syncEach(dir)
	}
	return syncFilesystem(dir)
}

func seal(it item, builder *Owner) error {
	if builder == nil {
		return makeReadOnly(it)
	}
	owner, sealed := it.owner(), Owner{UID: 0, GID: builder.GID}
	if owner == sealed && isReadOnly(it) {
		return nil // Sealed under another of its names, or by an earlier call.
	}
	if owner.UID != builder.UID && (owner.UID != 0 || it.hasOtherNames()) {
		return errForeign(it)
	}
	// The mode goes first: a file with other names that was root's but still
	// writable would look foreign to a second call.
	if err := makeReadOnly(it); err != nil {
		return err
	}
	return it.parent.Lchown(it.name(), sealed.UID, sealed.GID)
}

func makeReadOnly(it item) error {
	if isReadOnly(it) {
		return nil
	}
	return it.parent.Chmod(it.name(), sealedMode(it.info.Mode()))
}

func isReadOnly(it item) bool {
	return it.isLink() || it.info.Mode() == sealedMode(it.info.Mode())
}

func sealedMode(mode fs.FileMode) fs.FileMode {
	sealed := mode.Type() | mode.Perm()&^0o222 | 0o440
	if mode.IsDir() || mode&0o100 != 0 {
		sealed |= 0o110
	}
	return sealed
}

// syncEach syncs every file and directory in dir, and dir's own name.
func syncEach(dir string) error {
	err := walk(dir, func(it item) error {
		if !it.info.IsDir() && !it.info.Mode().IsRegular() {
			return nil // Syncing its directory is all that can be done.
		}
		return syncAndClose(it.parent.OpenFile(it.name(), os.O_RDONLY|syscall.O_NONBLOCK, 0))
	})
	if err != nil {
		return err
	}
	return syncAndClose(os.Open(filepath.Join(dir, "..")))
}

func syncAndClose(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
