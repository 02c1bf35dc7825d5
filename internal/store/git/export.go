package git

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// A file of Git LFS is committed as a pointer, which begins with this line and has a size in this range.
const (
	lfsHeader              = "version https://git-lfs.github.com/spec/v1\n"
	minPointer, maxPointer = 120, 1024
)

// Files are the files of a commit, on disk. No link among them leads out of Dir.
type Files struct {
	Dir   string
	found survey
}

// Export writes a commit's files to a new directory, which remove deletes. It refuses a commit that is over
// the limits before it writes anything. Call [Files.CheckWhole] before shipping the result.
func (r *Repository) Export(ctx context.Context, id string, limits bundle.Limits) (_ Files, remove func(), err error) {
	var found survey
	err = r.git.read(ctx, func(list io.Reader) error { return found.read(list, limits) }, "ls-tree", "-r", "-t", "-l", "-z", id)
	if err != nil {
		return Files{}, nil, err
	}
	top, err := os.MkdirTemp(r.dir, "export-")
	if err != nil {
		return Files{}, nil, err
	}
	remove = func() { _ = fstree.Remove(top) } // What stays goes with the repository.
	dir := filepath.Join(top, "files")
	// The empty .git hides the ignore rules of any repository that the node's own directory is in.
	err = errors.Join(os.Mkdir(dir, 0o700), os.Mkdir(filepath.Join(top, ".git"), 0o700))
	if err == nil {
		err = r.unpack(ctx, id, dir, limits)
	}
	if err != nil {
		remove()
		return Files{}, nil, err
	}
	return Files{Dir: dir, found: found}, remove, nil
}

// unpack has package bundle write the files, so that a push is checked as an upload is: no path or link can lead out of dir.
func (r *Repository) unpack(ctx context.Context, id, dir string, limits bundle.Limits) error {
	stream, w := io.Pipe()
	archived := make(chan error, 1)
	go func() {
		zipped, _ := gzip.NewWriterLevel(w, gzip.NoCompression) // The level is valid.
		// The archive of a commit, unlike its tree's, would begin with a header that is not a file.
		err := r.git.run(ctx, zipped, "archive", "--format=tar", id+"^{tree}")
		if err == nil {
			err = zipped.Close()
		}
		archived <- err
		w.CloseWithError(err)
	}()
	_, err := bundle.Unpack(stream, dir, limits)
	select {
	case failure := <-archived: // Git has ended first, so its error is the cause of any other.
		_ = stream.Close()
		return cmp.Or(failure, err)
	default:
		_ = stream.Close()
		return cmp.Or(err, <-archived)
	}
}

// survey is what a commit's list of files shows.
type survey struct {
	submodules []string
	small      []string // the files that have the size of an LFS pointer
}

// read takes the output of ls-tree, whose entries are "MODE TYPE ID SIZE\tPATH" with a zero byte after each.
func (s *survey) read(list io.Reader, limits bundle.Limits) error {
	entries := bufio.NewReaderSize(list, 4<<10)
	for files, total := 1, int64(0); ; files++ {
		entry, err := entries.ReadSlice(0)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
			return fault.Invalid.Errorf("the commit has a path that is too long")
		case err != nil:
			return err
		}
		about, path, _ := strings.Cut(string(entry[:len(entry)-1]), "\t")
		size, _ := strconv.ParseInt(about[strings.LastIndexByte(about, ' ')+1:], 10, 64) // Only a blob has one.
		total += size
		switch {
		case files > limits.Files:
			return fault.Invalid.Errorf("the commit has more than %d files and directories, which `serve --max-bundle-files` sets", limits.Files)
		case total > limits.Bytes:
			return fault.Invalid.Errorf("the commit's files pass the limit of %s at %.200q; `serve --max-bundle` sets it", human.Bytes(limits.Bytes), path)
		case strings.HasPrefix(about, "160000 "):
			s.submodules = append(s.submodules, path)
		case strings.HasPrefix(about, "100") && minPointer <= size && size <= maxPointer:
			s.small = append(s.small, path)
		}
	}
}

// CheckWhole refuses files that have an empty submodule or an LFS pointer, unless packing them with opts leaves that out.
func (f Files) CheckWhole(opts bundle.PackOptions) error {
	pointers := slices.DeleteFunc(slices.Clone(f.found.small), func(path string) bool {
		content, _ := os.ReadFile(filepath.Join(f.Dir, path)) // If this fails, so does the upload.
		return !bytes.HasPrefix(content, []byte(lfsHeader))
	})
	if len(pointers)+len(f.found.submodules) == 0 {
		return nil
	}
	_, listed, err := bundle.Pack(io.Discard, f.Dir, opts)
	if err != nil {
		return err
	}
	leftOut := make(map[string]bool)
	for _, path := range listed {
		leftOut[strings.TrimSuffix(path, "/")] = true
	}
	isShipped := func(path string) bool {
		for ; path != "."; path = filepath.Dir(path) {
			if leftOut[path] {
				return false
			}
		}
		return true
	}
	refuse := func(path, what string) error {
		return fault.Invalid.Errorf("%q is %s, whose files a push does not carry: use `torpor deploy` in a checkout, "+
			"or name it in %s if the app does not need it", path, what, bundle.IgnoreFileFor(f.Dir, path, opts))
	}
	if at := slices.IndexFunc(f.found.submodules, isShipped); at >= 0 {
		return refuse(f.found.submodules[at], "a submodule")
	}
	if at := slices.IndexFunc(pointers, isShipped); at >= 0 {
		return refuse(pointers[at], "in Git LFS")
	}
	return nil
}
