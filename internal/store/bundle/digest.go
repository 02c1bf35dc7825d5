package bundle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// Digest returns the digest that a bundle of all of dir would have. It follows no
// link, and skips the kinds of file that a bundle cannot contain.
func Digest(ctx context.Context, dir string) (string, error) {
	var t tally
	var names []string // the components of the item's path below dir
	err := fstree.Walk(dir, func(it fstree.Item) error {
		if it.Depth == 0 {
			return nil
		}
		names = append(names[:it.Depth-1], it.Name())
		return cmp.Or(context.Cause(ctx), t.addItem(path.Join(names...), it))
	})
	return t.summary().Digest, err
}

func (t *tally) addItem(path string, it fstree.Item) error {
	switch it.Info.Mode().Type() {
	case fs.ModeDir:
		t.add(entry{path: path, kind: directory})
	case fs.ModeSymlink:
		target, err := it.Parent.Readlink(it.Name())
		t.add(entry{path: path, kind: link, target: target})
		return err
	case 0:
		f, err := it.Parent.OpenFile(it.Name(), os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(t.addFile(entry{path: path, kind: fileKind(it.Info.Mode()), size: it.Info.Size()}, io.Discard, f), f.Close())
	}
	return nil
}
