package bundle

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
)

// ExtractTar writes what [WriteTar] made into dir, which must be empty, and writes nothing outside it.
func ExtractTar(r io.Reader, dir string) (sum Summary, _ error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return sum, err
	}
	defer func() { _ = root.Close() }()
	var dirs []*tar.Header
	for archive := tar.NewReader(r); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return sum, err
		}
		if err := extractOne(root, h, archive); err != nil {
			return sum, err
		}
		if h.Typeflag == tar.TypeDir {
			dirs = append(dirs, h)
		} else {
			sum.Files, sum.Bytes = sum.Files+1, sum.Bytes+h.Size
		}
	}
	_, err = io.Copy(io.Discard, r) // A checksum may come last.
	for _, h := range slices.Backward(dirs) {
		at := path.Clean(h.Name)
		err = errors.Join(err, root.Chmod(at, h.FileInfo().Mode().Perm()|0o700), root.Chtimes(at, h.ModTime, h.ModTime))
	}
	return sum, err
}

func extractOne(root *os.Root, h *tar.Header, content io.Reader) error {
	at := path.Clean(h.Name)
	switch h.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(at, 0o700)
	case tar.TypeSymlink:
		return root.Symlink(h.Linkname, at)
	case tar.TypeReg:
		f, err := root.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Chmod(h.FileInfo().Mode().Perm()|0o400), f.Close(), root.Chtimes(at, h.ModTime, h.ModTime))
	}
	return fmt.Errorf("%q is not a file, a directory or a link", h.Name)
}
