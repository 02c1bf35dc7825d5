package compose

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// maxBuildSecret is what one of an app's secrets can hold.
const maxBuildSecret = 127 << 10

// archive is the files that a project ships for its services to mount. It keeps their modes and
// owners, on which databases and SSH insist, and no times, so the same files give the same bytes.
type archive struct {
	skip      string
	paths     map[string]shippedPath // by their place in the archive
	generated map[string]generated
	entries   []entry // in order, once scan has run
}

// shippedPath is a file or a directory on this machine.
type shippedPath struct {
	source   string
	readOnly bool
}

// generated is a file whose content is in the Compose file, or in a variable.
type generated struct {
	content  string
	mode     fs.FileMode
	uid, gid int
}

// entry is a file, a directory or a link in an archive.
type entry struct {
	header *tar.Header
	open   func() (io.ReadCloser, error) // nil unless it is a file
}

func newArchive(skip string) *archive {
	return &archive{skip: skip, paths: make(map[string]shippedPath), generated: make(map[string]generated)}
}

// addPath ships a path, and returns its place. That depends only on relative, which is the path from the project's directory.
func (a *archive) addPath(source, relative string, readOnly bool) (place string) {
	steps := strings.Split(filepath.ToSlash(relative), "/")
	up := len(steps) - len(slices.DeleteFunc(slices.Clone(steps), func(step string) bool { return step == ".." }))
	place = path.Join("project", relative)
	if up > 0 {
		place = path.Join(fmt.Sprintf("parent-%d", up), path.Join(steps[up:]...))
	}
	earlier, exists := a.paths[place]
	a.paths[place] = shippedPath{source: source, readOnly: readOnly && (!exists || earlier.readOnly)}
	return place
}

func (a *archive) addGenerated(at string, file generated) (place string) {
	place = path.Join("generated", at)
	a.generated[place] = file
	return place
}

// list returns the paths, in order. One is read-only only if no service can write to it through any that contains it.
func (a *archive) list() (files []file) {
	for _, place := range slices.Sorted(maps.Keys(a.paths)) {
		isWritable := func(outer file) bool { return !outer.ReadOnly && manifest.Place(outer.Path).Contains(place) }
		files = append(files, file{Path: place, ReadOnly: a.paths[place].readOnly && !slices.ContainsFunc(files, isWritable)})
	}
	if len(a.generated) > 0 {
		files = append(files, file{Path: "generated", ReadOnly: true})
	}
	return files
}

// scan lists the archive's entries. A path that is missing has none, and the node makes a directory there, as Docker does.
func (a *archive) scan(maxBytes int64) error {
	var scanned []manifest.Place
	var total int64
	for _, place := range slices.Sorted(maps.Keys(a.paths)) {
		if slices.ContainsFunc(scanned, func(outer manifest.Place) bool { return outer.Contains(place) }) {
			continue
		}
		scanned = append(scanned, manifest.Place(place))
		source, before := a.paths[place].source, len(a.entries)
		if err := a.scanPath(place, source); err != nil {
			return fmt.Errorf("ship %s: %w; let this user read it, or give its absolute path to mount it on the node", source, err)
		}
		for _, e := range a.entries[before:] {
			total += e.header.Size
		}
		if maxBytes > 0 && total > maxBytes {
			return fmt.Errorf("with %s, the files to ship are over the node's limit of %s: give its absolute path to mount it on the node",
				source, human.Bytes(maxBytes))
		}
	}
	for _, place := range slices.Sorted(maps.Keys(a.generated)) {
		g := a.generated[place]
		a.entries = append(a.entries, entry{
			header: &tar.Header{Typeflag: tar.TypeReg, Name: place, Size: int64(len(g.content)), Mode: int64(g.mode), Uid: g.uid, Gid: g.gid},
			open:   func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(g.content)), nil },
		})
	}
	return nil
}

func (a *archive) scanPath(place, source string) error {
	top, err := filepath.EvalSymlinks(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	skipped, _ := os.Stat(a.skip) // After an error SameFile returns false.
	return filepath.WalkDir(top, func(at string, d fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = d.Info()
		}
		if err != nil {
			return err
		}
		if os.SameFile(info, skipped) {
			return fs.SkipDir
		}
		e := entry{}
		link := ""
		switch {
		case info.Mode().IsRegular():
			e.open = func() (io.ReadCloser, error) { return os.Open(at) }
		case info.Mode()&fs.ModeSymlink != 0:
			if link, err = os.Readlink(at); err != nil {
				return err
			}
		case !info.IsDir(): // A socket or a pipe belongs to a program that runs here.
			return nil
		}
		if e.header, err = tar.FileInfoHeader(info, link); err != nil {
			return err
		}
		h := e.header
		h.Name = place + filepath.ToSlash(strings.TrimPrefix(at, top))
		h.Uname, h.Gname = "", ""
		h.ModTime, h.AccessTime, h.ChangeTime = time.Time{}, time.Time{}, time.Time{}
		a.entries = append(a.entries, e)
		return nil
	})
}

// digest returns a digest of what is at some places, or "" if there is no place.
func (a *archive) digest(places []string) string {
	if len(places) == 0 {
		return ""
	}
	sum := sha256.New()
	// A file that cannot be read fails [Plan.WriteFiles] too.
	_ = a.write(sum, func(at string) bool {
		return slices.ContainsFunc(places, func(place string) bool { return manifest.Place(place).Contains(at) })
	})
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

func (a *archive) write(w io.Writer, includes func(place string) bool) error {
	out := tar.NewWriter(w)
	for _, e := range a.entries {
		if !includes(e.header.Name) {
			continue
		}
		if err := e.writeTo(out); err != nil {
			return fmt.Errorf("ship %s: %w", strings.TrimPrefix(e.header.Name, "project/"), fstree.Cause(err))
		}
	}
	return out.Close()
}

func (e entry) writeTo(out *tar.Writer) error {
	if err := out.WriteHeader(e.header); err != nil || e.open == nil {
		return err
	}
	content, err := e.open()
	if err != nil {
		return err
	}
	_, err = io.CopyN(out, content, e.header.Size)
	return errors.Join(err, content.Close())
}

// WriteFiles puts what the project's own app ships, besides its manifest, in a directory.
func (p *Plan) WriteFiles(dir string) error {
	if len(p.files.list()) == 0 {
		return nil
	}
	f, err := os.OpenFile(filepath.Join(dir, manifest.FilesArchive), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(p.files.write(f, func(string) bool { return true }), f.Close())
}

// readSecret returns the value of one of the project's secrets, for a build.
func (p *Project) readSecret(key string) (string, error) {
	secret := p.spec.Secrets[key]
	value, exists := p.contentOf(types.FileObjectConfig(secret))
	if secret.File != "" {
		f, err := os.Open(secret.File)
		if err != nil {
			return "", err
		}
		data, err := io.ReadAll(io.LimitReader(f, maxBuildSecret+1))
		if err := errors.Join(err, f.Close()); err != nil {
			return "", err
		}
		value, exists = string(data), true
	}
	switch {
	case !exists:
		return "", errors.New("the project gives it no file, and no variable of its is set")
	case len(value) > maxBuildSecret:
		return "", errors.New("it is over 127 KiB")
	}
	return value, name.CheckVariable("it", value)
}
