package statedir

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
)

// A backup is a gzipped tar with paths relative to the state directory. It begins
// with private/node.json, and has the keys, the two databases, the certificates
// and the releases.

// Backup writes a backup. It calls withCatalogLocked, which must call snapshot while the
// catalog cannot change, and return the directories of the releases that the catalog
// then had. Calls of Backup and RotateKeys must not overlap.
func (s *State) Backup(ctx context.Context, w io.Writer, withCatalogLocked func(snapshot func() error) ([]string, error)) (err error) {
	scratch := s.join(privateDir, "backup.tmp")
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	releases, err := withCatalogLocked(func() error {
		if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
			return err
		}
		// The keys come before the catalog. If another node rotates them in between, the catalog has the new ones.
		files, err := s.KeyFiles()
		if err != nil {
			return err
		}
		return errors.Join(files.writeTo(scratch),
			sqlitedb.Copy(ctx, s.Journal(), filepath.Join(scratch, journalFile)),
			sqlitedb.Copy(ctx, s.Catalog(), filepath.Join(scratch, catalogFile)))
	})
	if err == nil { // A backup has no running launches, and their absence must not count as a failure.
		err = journal.MarkStopped(ctx, filepath.Join(scratch, journalFile))
	}
	if err != nil {
		return err
	}

	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	a := archive{tar: tar.NewWriter(zipped)}
	a.add(s.join(privateDir, nodeFile), filepath.Join(privateDir, nodeFile))
	for _, file := range []string{keysFile, trustedFile, journalFile, catalogFile} {
		a.add(filepath.Join(scratch, file), filepath.Join(privateDir, file))
	}
	a.addIfThere(filepath.Join(scratch, rootFile), filepath.Join(privateDir, rootFile))
	for _, file := range []string{clusterFile, peerFile, recoveryFile} {
		a.addIfThere(s.join(privateDir, file), filepath.Join(privateDir, file))
	}
	for _, path := range append([]string{s.Certificates()}, releases...) {
		relative, _ := filepath.Rel(string(s.Dir), path) // Both are absolute.
		a.addIfThere(path, relative)
	}
	if a.err != nil { // The archive is left unfinished, so that no reader mistakes it for a complete one.
		return a.err
	}
	return errors.Join(a.tar.Close(), zipped.Close())
}

// archive writes files to a tar. After the first error, its methods do nothing.
type archive struct {
	tar *tar.Writer
	err error
}

// addIfThere adds a file or a tree, and follows no link. Files that vanish during the walk are left out.
func (a *archive) addIfThere(top, as string) {
	err := filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && a.err == nil {
			err = a.write(path, filepath.Join(as, path[len(top):]))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	a.err = errors.Join(a.err, err)
}

func (a *archive) add(path, as string) {
	if a.err == nil {
		a.err = a.write(path, as)
	}
}

func (a *archive) write(path, as string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	var link string
	var file *os.File
	switch info.Mode().Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		link, err = os.Readlink(path)
	case 0:
		if file, err = os.Open(path); err == nil {
			defer func() { _ = file.Close() }()
			info, err = file.Stat() // A certificate may have been replaced just now.
		}
	default:
		return nil // A socket or a pipe has no content.
	}
	if err != nil {
		return err
	}
	header, err := tar.FileInfoHeader(numeric{info}, link)
	if err == nil {
		header.Name = as
		err = a.tar.WriteHeader(header)
	}
	if err == nil && file != nil {
		_, err = io.Copy(a.tar, file)
	}
	if err != nil {
		return fmt.Errorf("back up %s: %w", path, err)
	}
	return nil
}

// numeric keeps package tar from looking up the name of each file's owner. Apps' users have no entries to find.
type numeric struct{ fs.FileInfo }

func (numeric) Uname() (string, error) { return "", nil }
func (numeric) Gname() (string, error) { return "", nil }
