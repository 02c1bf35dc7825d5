package bundle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// Digest returns the digest that a bundle of all of dir would have. It follows
// no link, and passes over what a bundle cannot hold.
func Digest(ctx context.Context, dir string) (string, error) {
	var t tally
	var names []string // from below the top to the item
	err := walk(dir, func(it item) error {
		if it.depth == 0 {
			return nil
		}
		names = append(names[:it.depth-1], it.name())
		return cmp.Or(context.Cause(ctx), t.addItem(path.Join(names...), it))
	})
	return t.summary().Digest, err
}

func (t *tally) addItem(path string, it item) error {
	switch it.info.Mode().Type() {
	case fs.ModeDir:
		t.add(entry{path: path, kind: directory})
	case fs.ModeSymlink:
		target, err := it.parent.Readlink(it.name())
		t.add(entry{path: path, kind: link, target: target})
		return err
	case 0:
		f, err := it.parent.OpenFile(it.name(), os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(t.addFile(entry{path: path, kind: fileKind(it.info.Mode()), size: it.info.Size()}, io.Discard, f), f.Close())
	}
	return nil
}
