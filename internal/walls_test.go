// Package internal holds only the tests of the code as a whole.
package internal

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const prefix = "github.com/torpor-host/torpor/internal/"

// areas lists the directories of internal from the top down. A package may import
// only its own area and those below. The test kit is for tests, and stands outside the order.
var areas = []string{"cli", "server", "cluster", "supervise", "ingress", "data", "runtime", "store", "sys", "core"}

const testKit = "testkit"

// goPackage is a package as `go list` describes it, without its tests.
type goPackage struct {
	ImportPath, Dir        string
	GoFiles, Imports, Deps []string
}

func listPackages(t *testing.T, patterns ...string) (all []goPackage) {
	t.Helper()
	args := append([]string{"list", "-json=ImportPath,Dir,GoFiles,Imports,Deps"}, patterns...)
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	if err != nil {
		t.Fatalf("list %s: %v", patterns, err)
	}
	for dec := json.NewDecoder(bytes.NewReader(out)); dec.More(); {
		var p goPackage
		if err := dec.Decode(&p); err != nil {
			t.Fatal(err)
		}
		all = append(all, p)
	}
	if len(all) == 0 {
		t.Fatalf("no package matches %s", patterns)
	}
	return all
}

// areaOf returns the area that a package is in, or "" if the package is not below internal.
func areaOf(importPath string) string {
	below, ok := strings.CutPrefix(importPath, prefix)
	if !ok {
		return ""
	}
	area, _, _ := strings.Cut(below, "/")
	return area
}

func TestAnAreaImportsOnlyThoseBelowIt(t *testing.T) {
	for _, p := range listPackages(t, "./...") {
		area := areaOf(p.ImportPath)
		if area == "" || area == testKit {
			continue
		}
		rank := slices.Index(areas, area)
		if rank < 0 {
			t.Errorf("%s is in none of the areas", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			other := areaOf(imported)
			// Contract suites, such as runnertest, stay beside what they test.
			if other == "" || other == testKit && strings.HasSuffix(p.ImportPath, "test") {
				continue
			}
			if slices.Index(areas, other) < rank {
				t.Errorf("%s imports %s, which is not below it", p.ImportPath, imported)
			}
		}
	}
}

func TestCoreCanDoNoIO(t *testing.T) {
	for _, p := range listPackages(t, "./core/...") {
		for _, banned := range []string{"database/sql", "net", "net/http", "os/exec"} {
			if slices.Contains(p.Deps, banned) {
				t.Errorf("%s depends on %s", p.ImportPath, banned)
			}
		}
		// Package fmt depends on some of these, so only a direct import tells anything.
		for _, banned := range []string{"os", "syscall", "log", "log/slog", "path/filepath", "golang.org/x/sys/unix"} {
			if slices.Contains(p.Imports, banned) {
				t.Errorf("%s imports %s", p.ImportPath, banned)
			}
		}
	}
}

// The gate is the one part of the core that reads the clock: it times the requests that wait in it.
func TestCoreStartsNoGoroutineAndReadsNoClock(t *testing.T) {
	clocks := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	positions := token.NewFileSet()
	for _, p := range listPackages(t, "./core/...") {
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.GoStmt:
					t.Errorf("%s starts a goroutine", positions.Position(node.Pos()))
				case *ast.SelectorExpr:
					readsClock := types.ExprString(node.X) == "time" && slices.Contains(clocks, node.Sel.Name)
					if readsClock && p.ImportPath != prefix+"core/gate" {
						t.Errorf("%s calls time.%s", positions.Position(node.Pos()), node.Sel.Name)
					}
				}
			}
		}
	}
}

func TestOnlyTheNodeChoosesImplementations(t *testing.T) {
	for _, p := range listPackages(t, "./supervise/...", "./ingress/...", "./server/control/...", "./server/api") {
		for _, implementation := range []string{"runtime/runner/process", "runtime/runner/docker", "store/catalog/sqlite"} {
			if slices.Contains(p.Deps, prefix+implementation) {
				t.Errorf("%s depends on %s", p.ImportPath, implementation)
			}
		}
	}
}

func TestGuestbookAndSDKNeedOnlyTheStandardLibrary(t *testing.T) {
	for _, p := range listPackages(t, "../examples/guestbook", "../sdk") {
		for _, dep := range p.Deps {
			if first, _, _ := strings.Cut(dep, "/"); strings.Contains(first, ".") {
				t.Errorf("%s depends on %s", p.ImportPath, dep)
			}
		}
	}
}

func TestClientNeedsNothingOfTheServerButItsTypes(t *testing.T) {
	allowed := []string{"store", "sys", "core", ""}
	for _, dep := range listPackages(t, "./server/api/client")[0].Deps {
		if !slices.Contains(allowed, areaOf(dep)) && dep != prefix+"server/api/types" {
			t.Errorf("the client depends on %s", dep)
		}
	}
}
