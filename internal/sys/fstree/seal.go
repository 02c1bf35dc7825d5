package fstree

import (
	"fmt"
	"io/fs"
)

// Seal makes dir and everything in it read-only and durable. The owner and the group can read everything,
// search every directory, and run what the owner could run. Seal follows no link and changes no link's target.
//
// If a separate user built the tree, builder names that user, and the tree is given to root and the
// builder's group. Any file that could belong to a third user is then an error.
//
// No process may be changing the tree. An interrupted call can be repeated.
func Seal(dir string, builder *Owner) error {
	entries := 0
	err := Walk(dir, func(it Item) error {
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

func seal(it Item, builder *Owner) error {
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
	// The mode changes before the owner. A file with several hard links that belonged to
	// root and was still writable would look foreign to a repeated call.
	if err := makeReadOnly(it); err != nil {
		return err
	}
	return it.Parent.Lchown(it.Name(), sealed.UID, sealed.GID)
}

func makeReadOnly(it Item) error {
	if isReadOnly(it) {
		return nil
	}
	return it.Parent.Chmod(it.Name(), sealedMode(it.Info.Mode()))
}

func isReadOnly(it Item) bool {
	return it.isLink() || it.Info.Mode() == sealedMode(it.Info.Mode())
}

func sealedMode(mode fs.FileMode) fs.FileMode {
	sealed := mode.Type() | mode.Perm()&^0o222 | 0o440
	if mode.IsDir() || mode&0o100 != 0 {
		sealed |= 0o110
	}
	return sealed
}
