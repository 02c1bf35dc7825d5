package internal

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/require"
)

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
	checked         map[string]*types.Package // those before it
}

func (p listed) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if vendored, ok := p.ImportMap[path]; ok {
		path = vendored
	}
	return p.checked[path], nil
}

// Compiling for a platform takes minutes, nearly all for the dependencies. This reads only their declarations.
func TestCodeTypeChecksOnOtherPlatforms(t *testing.T) {
	require.Slow(t)
	for _, platform := range []string{"linux/arm64", "darwin/arm64"} {
		system, arch, _ := strings.Cut(platform, "/")
		list := exec.CommandContext(t.Context(), "go", "list", "-race=false", "-deps", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "../...")
		list.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
		out, err := list.Output()
		if err != nil {
			t.Fatalf("list the packages for %s: %v", platform, err)
		}
		checked, positions := make(map[string]*types.Package), token.NewFileSet()
		for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
			p := listed{checked: checked}
			if err := dec.Decode(&p); err != nil {
				t.Fatal(err)
			}
			if checked[p.ImportPath], err = p.check(positions, arch); err != nil {
				t.Fatalf("on %s: %v", platform, err)
			}
		}
		if checked[prefix+"server/node"] == nil {
			t.Errorf("on %s the node was not checked", platform)
		}
	}
}

func (p listed) check(positions *token.FileSet, arch string) (*types.Package, error) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	config := types.Config{Importer: p, IgnoreFuncBodies: p.DepOnly, Sizes: types.SizesFor("gc", arch)}
	return config.Check(p.ImportPath, positions, files, nil)
}
