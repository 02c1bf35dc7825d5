package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
)

// Archive writes all of dir as a gzipped tar. Unlike a bundle, that keeps modes, and links that lead anywhere.
// It follows no link, and after an error what it wrote is unfinished.
func Archive(w io.Writer, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	archive := tar.NewWriter(zipped)
	if err := archive.AddFS(anyName{root}); err != nil {
		return err
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// anyName is a root as a file system whose names need not be UTF-8.
type anyName struct{ *os.Root }

func (r anyName) Open(name string) (fs.File, error)    { return r.Root.Open(name) }
func (r anyName) ReadLink(name string) (string, error) { return r.Readlink(name) }

// Extract writes what [Archive] made into dir, which must be empty, and writes nothing outside it.
func Extract(r io.Reader, dir string) (Summary, error) {
	zipped, err := gzip.NewReader(r)
	if err != nil {
		return Summary{}, err
	}
	return ExtractTar(zipped, dir)
}

// ExtractTar is [Extract] for what [WriteTar] made.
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
		} else if err != nil {
			return sum, err
		} else if err := extractOne(root, h, archive); err != nil {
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
	switch at := path.Clean(h.Name); h.Typeflag {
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
