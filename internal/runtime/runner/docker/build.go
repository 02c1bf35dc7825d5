package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/moby/moby/client"
	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

const (
	ignoreFile    = ".dockerignore"
	maxDockerfile = 1 << 20
)

func (r *Runner) build(ctx context.Context, dir string, m *manifest.Manifest, tag string, say func([]string)) error {
	dockerfile := m.Dockerfile.Path()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	args, err := buildArgs(root, m)
	if err != nil {
		return err
	}
	ignored, err := readIgnored(root, dockerfile)
	if err != nil {
		return fault.Invalid.Errorf("%s: %w", ignoreFile, err)
	}
	config, err := readUserConfig()
	if err != nil {
		return err
	}
	files, packing := io.Pipe()
	var packer sync.WaitGroup
	packer.Go(func() { packing.CloseWithError(pack(packing, root.FS(), ignored)) })
	defer packer.Wait()
	defer func() { _ = files.Close() }()
	built, err := r.engine.ImageBuild(ctx, files, client.ImageBuildOptions{
		Dockerfile: dockerfile, Target: m.BuildTarget, BuildArgs: args,
		Tags: []string{tag}, Remove: true, ForceRemove: true, AuthConfigs: config.logins(ctx),
	})
	if err == nil {
		err = relay(built.Body, say)
	}
	if err != nil {
		return fault.Failed.Errorf("the build failed: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// CheckDockerfile returns an error if the Dockerfile is missing from dir, or if
// a node would not build it as it is written.
func CheckDockerfile(dir, dockerfile string) error {
	_, err := loadDockerfile(os.DirFS(dir), dockerfile)
	return err
}

// loadDockerfile reads a Dockerfile from files, and passes it to readDockerfile.
func loadDockerfile(files fs.FS, dockerfile string) (map[string]string, error) {
	dockerfile = path.Clean(dockerfile)
	if info, err := fs.Stat(files, dockerfile); err != nil {
		return nil, fault.Invalid.Errorf("dockerfile is %q, which is not among the files: check its name, and that no ignore file leaves it out", dockerfile)
	} else if !info.Mode().IsRegular() || info.Size() > maxDockerfile {
		return nil, fault.Invalid.Errorf("dockerfile is %q, which is no file of up to 1 MiB: name the Dockerfile itself", dockerfile)
	}
	text, err := fs.ReadFile(files, dockerfile)
	if err != nil {
		return nil, err
	}
	automatic, err := readDockerfile(string(text))
	if err != nil {
		return nil, fault.Invalid.Errorf("%s, %w", dockerfile, err)
	}
	return automatic, nil
}

// buildArgs checks the Dockerfile, and returns the arguments to build it with.
func buildArgs(root *os.Root, m *manifest.Manifest) (map[string]*string, error) {
	automatic, err := loadDockerfile(root.FS(), m.Dockerfile.Path())
	if err != nil {
		return nil, err
	}
	args := make(map[string]*string)
	for key, value := range automatic {
		args[key] = &value
	}
	for _, arg := range m.BuildArgs {
		key, value, _ := strings.Cut(arg, "=")
		args[key] = &value
	}
	return args, nil
}

// readIgnored reads the patterns of files to leave out. Like BuildKit, it
// prefers the Dockerfile's own ignore file to .dockerignore.
func readIgnored(root *os.Root, dockerfile string) (*patternmatcher.PatternMatcher, error) {
	text, err := root.ReadFile(dockerfile + ignoreFile)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = root.ReadFile(ignoreFile)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	// Always send these two files, which the engine needs. If they are ignored, the
	// engine keeps them out of a COPY.
	return patternmatcher.New(append(patterns, "!"+dockerfile, "!"+ignoreFile))
}

// pack writes a build's context, with the modes and owner that a checkout would give.
func pack(w io.Writer, files fs.FS, ignored *patternmatcher.PatternMatcher) error {
	archive := tar.NewWriter(w)
	err := fs.WalkDir(files, ".", func(path string, e fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if skip, err := ignored.MatchesOrParentMatches(path); skip || err != nil {
			return err // Do not skip a directory's contents, since a later pattern may include some of them again.
		}
		if err := packEntry(archive, files, path, e); err != nil {
			return fmt.Errorf("pack %s: %w", path, err)
		}
		return nil
	})
	return errors.Join(err, archive.Close())
}

func packEntry(archive *tar.Writer, files fs.FS, path string, e fs.DirEntry) error {
	info, err := e.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: path, Mode: 0o755, ModTime: info.ModTime()}
	switch {
	case e.IsDir():
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case e.Type() == fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = fs.ReadLink(files, path)
		return errors.Join(err, archive.WriteHeader(header))
	case info.Mode()&0o100 == 0:
		header.Mode = 0o644
	}
	f, err := files.Open(path)
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err = archive.WriteHeader(header); err == nil {
		_, err = io.Copy(archive, f)
	}
	return errors.Join(err, f.Close())
}
