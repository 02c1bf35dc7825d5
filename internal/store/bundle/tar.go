package bundle

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
)

// WriteTar writes what [Digest] covers as a plain tar, with exact modes and times
// and no owners. It follows no link, and after an error what it wrote is unfinished.
func WriteTar(w io.Writer, dir string) error {
	archive := tar.NewWriter(w)
	var names []string // from below the top to the item
	err := walk(dir, func(it item) error {
		if it.depth == 0 {
			return nil
		}
		names = append(names[:it.depth-1], it.name())
		return writeItem(archive, path.Join(names...), it)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func writeItem(archive *tar.Writer, path string, it item) (err error) {
	h := &tar.Header{Format: tar.FormatPAX, Name: path, Mode: int64(it.info.Mode().Perm()), ModTime: it.info.ModTime()}
	switch it.info.Mode().Type() {
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		return archive.WriteHeader(h)
	case fs.ModeSymlink:
		h.Typeflag = tar.TypeSymlink
		if h.Linkname, err = it.parent.Readlink(it.name()); err != nil {
			return err
		}
		return archive.WriteHeader(h)
	case 0:
		f, err := it.parent.OpenFile(it.name(), os.O_RDONLY, 0)
		if err != nil {
			return err
		}
		h.Typeflag, h.Size = tar.TypeReg, it.info.Size()
		if err = archive.WriteHeader(h); err == nil {
			_, err = io.Copy(archive, f)
		}
		return errors.Join(err, f.Close())
	}
	return nil
}
