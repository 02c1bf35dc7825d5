package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Compiling takes far longer than catching, so all the mutants are compiled at
// once. A mutated function gets a branch at its top, which runs a mutated copy
// of its body if the environment names that mutant:
//
//	func mayStart(running int) bool {
//		if activeMutant == "one too many" {
//			return func() bool { return running <= limit }()
//		}
//		return running < limit
//	}
const (
	switchVariable = "TORPOR_MUTANT"
	// switchFile is added to each mutated package, with switchSource as the format of its text.
	switchFile   = "active_mutant.go"
	switchSource = "package %s\nimport \"os\"\nvar activeMutant = os.Getenv(%q)\n"
)

// branch is the code that switches a mutant on, and its offset in the original file.
type branch struct {
	at   int
	code string
}

// writeOverlay writes the mutated files into dir, and returns the path of an overlay that puts them in place.
func writeOverlay(dir string, chosen []mutant) (string, error) {
	sources, err := mutatedSources(".", chosen)
	if err != nil {
		return "", err
	}
	replace := make(map[string]string)
	for n, file := range slices.Sorted(maps.Keys(sources)) {
		replace[file] = filepath.Join(dir, fmt.Sprintf("%d-%s", n, path.Base(file)))
		if err := os.WriteFile(replace[file], []byte(sources[file]), 0o600); err != nil {
			return "", err
		}
	}
	config, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	overlay := filepath.Join(dir, "overlay.json")
	return overlay, os.WriteFile(overlay, config, 0o600)
}

// mutatedSources returns the text of each file that the mutants change or add, by its path under root.
func mutatedSources(root string, chosen []mutant) (map[string]string, error) {
	sources, branches := make(map[string]string), make(map[string][]branch)
	for _, m := range chosen {
		text, err := os.ReadFile(filepath.Join(root, m.file))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		b, pkg, err := m.branchIn(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		sources[m.file] = string(text)
		sources[path.Join(path.Dir(m.file), switchFile)] = fmt.Sprintf(switchSource, pkg, switchVariable)
		branches[m.file] = append(branches[m.file], b)
	}
	for file, all := range branches {
		// Inserting from the end keeps the other offsets true.
		slices.SortStableFunc(all, func(a, b branch) int { return cmp.Compare(b.at, a.at) })
		for _, b := range all {
			sources[file] = sources[file][:b.at] + b.code + sources[file][b.at:]
		}
	}
	return sources, nil
}

// branchIn returns the mutant's branch for the original text of its file, and the name of the file's package.
func (m mutant) branchIn(original string) (_ branch, pkg string, _ error) {
	if n := strings.Count(original, m.old); n != 1 {
		return branch{}, "", fmt.Errorf("%s has %q %d times, and not once: bring the mutant up to date", m.file, m.old, n)
	}
	change := strings.Index(original, m.old)
	mutated := strings.Replace(original, m.old, m.new, 1)
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, m.file, mutated, parser.SkipObjectResolution)
	if err != nil {
		return branch{}, "", err
	}
	offset := positions.File(file.Pos()).Offset
	for _, declaration := range file.Decls {
		f, ok := declaration.(*ast.FuncDecl)
		if !ok || f.Body == nil || change <= offset(f.Body.Lbrace) || change+len(m.new) > offset(f.Body.Rbrace) {
			continue
		}
		resultsAndBody := mutated[offset(f.Type.Params.End()):offset(f.End())]
		call := "return func()" + resultsAndBody + "()"
		if f.Type.Results == nil {
			call = "func()" + resultsAndBody + "(); return"
		}
		code := fmt.Sprintf("\nif activeMutant == %q {\n%s\n}\n", m.name, call)
		return branch{at: offset(f.Body.Lbrace) + 1, code: code}, file.Name.Name, nil
	}
	return branch{}, "", fmt.Errorf("in %s, %q is not within the body of one function", m.file, m.old)
}
