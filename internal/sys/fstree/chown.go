package fstree

import (
	"fmt"
	"os"
)

// Owner is the user and group that a file belongs to.
type Owner struct{ UID, GID int }

// Chown gives dir and everything in it to a user. It follows no link. It refuses a
// file with several hard links unless the file belongs to dir's old owner or the new
// one, because an app may have linked to someone else's file.
//
// No process may be changing the tree. dir itself changes last, so an interrupted call
// can be repeated, and dir's owner shows whether a call finished.
func Chown(dir string, to Owner) error {
	var from Owner
	err := Walk(dir, func(it Item) error {
		switch uid := it.owner().UID; {
		case it.Depth == 0:
			from = it.owner()
			return nil
		case it.owner() == to:
			return nil
		case it.hasOtherNames() && uid != from.UID && uid != to.UID:
			return errForeign(it)
		}
		return it.Parent.Lchown(it.Name(), to.UID, to.GID)
	})
	if err == nil {
		err = os.Lchown(dir, to.UID, to.GID)
	}
	if err != nil {
		return fmt.Errorf("give %s to uid %d: %w", dir, to.UID, err)
	}
	return nil
}

func errForeign(it Item) error {
	if it.hasOtherNames() {
		return fmt.Errorf("it is a hard link to a file of uid %d", it.owner().UID)
	}
	return fmt.Errorf("it belongs to uid %d", it.owner().UID)
}
