package workspace_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// projectFiles is a project with a writable path, data, and a read-only one, conf.
type projectFiles struct {
	t       *testing.T
	w       *workspace.Workspace
	project catalog.Resolved
	dir     string // where the services see the files
}

func newProjectFiles(t *testing.T) *projectFiles {
	w, err := workspace.Open(workspace.Config{Dir: t.TempDir()})
	check.OK(t, err)
	p := &projectFiles{t: t, w: w, project: catalog.Resolved{Instance: &catalog.Instance{Name: "shop", ID: name.NewID()}}}
	data := w.DataDir("shop", p.project.ID)
	check.OK(t, os.MkdirAll(data, 0o755))
	p.dir = filepath.Join(data, manifest.FilesDir)
	return p
}

// deploy copies a new release, which has the given files by their paths.
func (p *projectFiles) deploy(files map[string]string) (notes string, _ error) {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, at := range slices.Sorted(maps.Keys(files)) {
		check.OK(p.t, out.WriteHeader(&tar.Header{Name: at, Mode: 0o644, Size: int64(len(files[at])), Uid: os.Getuid(), Gid: os.Getgid()}))
		_, err := out.Write([]byte(files[at]))
		check.OK(p.t, err)
	}
	check.OK(p.t, out.Close())
	p.project.Release = &catalog.Release{ID: name.NewID(), Manifest: &manifest.Manifest{Files: []manifest.ProjectFile{{Path: "data"}, {Path: "data/inner"}, {Path: "conf", ReadOnly: true}}}}
	check.Write(p.t, p.w.ReleaseDir("shop", p.project.Release.ID), manifest.FilesArchive, archive.String())
	all, err := p.w.CopyFiles(p.project)
	return strings.Join(all, "\n"), err
}

// read returns the content of each file, or "-" for one that is missing.
func (p *projectFiles) read(paths ...string) string {
	var all []string
	for _, at := range paths {
		content, err := os.ReadFile(filepath.Join(p.dir, at))
		if err != nil {
			content = []byte("-")
		}
		all = append(all, string(content))
	}
	return strings.Join(all, " ")
}

func TestDeployCopiesOnlyWhatHasChangedAndLosesNoWrite(t *testing.T) {
	type files = map[string]string
	first := files{"data/a": "1", "data/b": "1", "conf/c": "1"}
	for what, c := range map[string]struct {
		written, shipped files
		want, note       string // want has data/a, data/b and conf/c
	}{
		"a changed file":                   {shipped: files{"data/a": "2", "data/b": "1", "conf/c": "2"}, want: "2 1 2"},
		"a write beside a changed file":    {files{"data/b": "w"}, files{"data/a": "2", "data/b": "1", "conf/c": "1"}, "2 w 1", ""},
		"a write to a changed file":        {files{"data/b": "w"}, files{"data/a": "2", "data/b": "2", "conf/c": "2"}, "1 w 2", `nothing in "data"`},
		"a write to a new file":            {files{"data/n": "w"}, files{"data/a": "2", "data/b": "1", "data/n": "2", "conf/c": "1"}, "1 1 1", `"data/n"`},
		"a write to a changed file's log":  {files{"data/a-wal": "w"}, files{"data/a": "2", "data/b": "1", "conf/c": "1"}, "1 1 1", `"data/a"`},
		"a conflict in an inner path":      {files{"data/inner/n": "w"}, files{"data/a": "2", "data/b": "1", "data/inner/n": "2", "conf/c": "1"}, "2 1 1", `nothing in "data/inner"`},
		"the same change on both sides":    {files{"data/a": "2"}, files{"data/a": "2", "data/b": "2", "conf/c": "1"}, "2 2 1", ""},
		"files that have left the release": {shipped: files{}, want: "1 1 -", note: `"data" keeps 2 files`},
	} {
		t.Run(what, func(t *testing.T) {
			p := newProjectFiles(t)
			_, err := p.deploy(first)
			check.OK(t, err)
			for at, content := range c.written {
				check.Write(t, p.dir, at, content)
			}
			notes, err := p.deploy(c.shipped)
			check.OK(t, err)
			check.Equal(t, "files", p.read("data/a", "data/b", "conf/c"), c.want)
			check.Equal(t, "there is a note", notes != "", c.note != "")
			check.Contains(t, notes, c.note)
		})
	}
}

func TestDeployReplacesNoFileThatIsOpenForWriting(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who has a file open")
	}
	for flag, want := range map[int]string{os.O_RDONLY: "2", os.O_RDWR: "1"} {
		p := newProjectFiles(t)
		_, err := p.deploy(map[string]string{"data/a": "1"})
		check.OK(t, err)
		f, err := os.OpenFile(filepath.Join(p.dir, "data/a"), flag, 0)
		check.OK(t, err)
		notes, err := p.deploy(map[string]string{"data/a": "2"})
		check.OK(t, errors.Join(err, f.Close()))
		check.Equal(t, "the file", p.read("data/a"), want)
		check.Equal(t, "there is a note", notes != "", want == "1")
	}
}

func TestShippedFileStaysInTheProjectsData(t *testing.T) {
	p, outside := newProjectFiles(t), t.TempDir()
	_, err := p.deploy(map[string]string{"../escape": "1"})
	check.Contains(t, err.Error(), "leaves its directory")

	check.OK(t, os.Symlink(outside, filepath.Join(p.dir, "data")))
	_, _ = p.deploy(map[string]string{"data/a": "1"}) // Whether that fails or is a conflict does not matter.
	check.Equal(t, "it was written through a service's link", check.Exists(filepath.Join(outside, "a")), false)
}
