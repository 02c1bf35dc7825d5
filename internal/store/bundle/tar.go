package bundle

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// WriteTar writes the files that [Digest] covers as a plain tar, with exact modes and times and
// no owners. It follows no link. After an error, the output is incomplete.
func WriteTar(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	var names []string // the components of the item's path below dir
	err := fstree.Walk(dir, func(it fstree.Item) error {
		if it.Depth == 0 {
			return nil
		}
		names = append(names[:it.Depth-1], it.Name())
		return writeItem(archive, path.Join(names...), it)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func writeItem(archive *tar.Writer, path string, it fstree.Item) (err error) {
	h := &tar.Header{Format: tar.FormatPAX, Name: path, Mode: int64(it.Info.Mode().Perm()), ModTime: it.Info.ModTime()}
	switch it.Info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		return archive.WriteHeader(h)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = it.Parent.Readlink(it.Name()); err != nil {
			return err
		}
		return archive.WriteHeader(h)
	case 0:
		f, err := it.Parent.OpenFile(it.Name(), os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		h.Typeflag, h.Size = tar.TypeReg, it.Info.Size()
		if err = archive.WriteHeader(h); err == nil {
			_, err = io.Copy(archive, f)
		}
		return errors.Join(err, f.Close())
	}
	return nil
}
