package bundle

import (
	"archive/tar"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

func headerOf(e entry) *tar.Header {
	h := &tar.Header{
		Format:   tar.FormatPAX, // The other formats round times to a second.
		Typeflag: tar.TypeReg,
		Name:     e.path,
		Linkname: e.target,
		Size:     e.size,
		Mode:     int64(e.kind.perm()),
		ModTime:  e.modified,
	}
	switch e.kind {
	case directory:
		h.Typeflag, h.Name = tar.TypeDir, e.path+"/"
	case link:
		h.Typeflag = tar.TypeSymlink
	case plainFile, executable:
	}
	return h
}

// entryOf converts and validates an untrusted header. The top directory has the path ".".
func entryOf(h *tar.Header) (entry, error) {
	e := entry{path: path.Clean(h.Name), modified: h.ModTime}
	switch {
	case path.IsAbs(h.Name):
		return entry{}, fault.Invalid.Errorf("%.200q is an absolute path", h.Name)
	case slices.Contains(strings.Split(h.Name, "/"), ".."):
		return entry{}, fault.Invalid.Errorf(`%.200q has a "..", which could leave the app's directory`, h.Name)
	case e.path == "." && h.Typeflag != tar.TypeDir:
		return entry{}, fault.Invalid.Errorf("the bundle has a file with no name")
	}
	switch h.Typeflag {
	case tar.TypeDir:
		e.kind = directory
	case tar.TypeReg, tar.TypeGNUSparse:
		e.kind, e.size = fileKind(fs.FileMode(h.Mode)), h.Size
	case tar.TypeSymlink:
		e.kind, e.target = link, h.Linkname
		if e.target == "" {
			return entry{}, fault.Invalid.Errorf("the link %.200q has no target", e.path)
		}
	case tar.TypeLink:
		return entry{}, fault.Invalid.Errorf("%.200q is a hard link: pack a copy instead, as tar --hard-dereference does", e.path)
	default:
		return entry{}, fault.Invalid.Errorf("%.200q is a device or other special file: a bundle holds only files, directories and symbolic links", e.path)
	}
	return e, nil
}
