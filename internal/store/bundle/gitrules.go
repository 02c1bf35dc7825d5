package bundle

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// gitRulesFile is added to a release that has a build and static files. The build's output cannot
// be listed when the release is packed, so the ignore rules are packed instead.
const gitRulesFile = ".torpor-git-rules"

// gitRules is the content of gitRulesFile.
type gitRules struct {
	Served []string `json:"served"`
	Kept   []string `json:"kept,omitempty"`
	Own    []string `json:"own,omitempty"` // the patterns of .torporignore
	// Outer has the rules from the repository's top down to the app's directory, and Inner has the rules of the
	// directories below that. A bundle need not contain the files that the rules came from.
	Outer []outerRules        `json:"outer"`
	Inner map[string][]string `json:"inner,omitempty"`
}

// outerRules are the patterns of the app's directory, or of one above it.
type outerRules struct {
	ToApp    string   `json:"to_app,omitzero"` // the path from there to the app's directory, with a final slash
	Patterns []string `json:"patterns,omitempty"`
}

// saveRules returns the content of gitRulesFile, or nil if the file is not
// needed. Call it after the walk, which reads the rules.
func (p *published) saveRules(opts PackOptions) ([]byte, error) {
	if p == nil || !opts.Builds {
		return nil, nil
	}
	saved := gitRules{Served: opts.Published, Kept: p.kept, Own: patternsOf(p.own), Inner: make(map[string][]string)}
	for d := p.git.dir(p.top); d != nil; d = d.parent {
		toApp := strings.TrimPrefix(p.top[len(d.path):]+"/", "/")
		saved.Outer = slices.Insert(saved.Outer, 0, outerRules{ToApp: toApp, Patterns: patternsOf(d.rules)})
	}
	for dir, d := range p.git.dirs {
		if below, isBelow := strings.CutPrefix(dir, p.top+"/"); isBelow && len(d.rules) > 0 {
			saved.Inner[below] = patternsOf(d.rules)
		}
	}
	// A directory with no rules is dropped, so that the digest does not depend on where the app is checked out.
	saved.Outer = slices.DeleteFunc(saved.Outer, func(o outerRules) bool { return len(o.Patterns) == 0 })
	content, err := json.Marshal(saved)
	if len(content) > maxUnpublished {
		return nil, fault.Invalid.Errorf("the rules of .gitignore and %s for the [[static]] directories are over the limit of %d MiB: shorten them", ignoreFile, maxUnpublished>>20)
	}
	return content, err
}

// loadPublished applies the rules that were saved in a release to the release's
// present files. It returns nil if no rules were saved.
func loadPublished(release *os.Root) (*published, error) {
	content, err := readNote(release, gitRulesFile)
	if content == nil || err != nil {
		return nil, err
	}
	var saved gitRules
	if err := json.Unmarshal(content, &saved); err != nil {
		return nil, fmt.Errorf("read %s: %w", gitRulesFile, err)
	}
	top, err := realPath(release.Name())
	if err != nil {
		return nil, err
	}
	git := &gitignore{dirs: make(map[string]*gitDir), saved: make(map[string][]string)}
	git.dirs[top] = &gitDir{path: top}
	for _, outer := range saved.Outer {
		git.dirs[top] = &gitDir{path: top, prefix: outer.ToApp, parent: git.dirs[top], rules: validRules(outer.Patterns)}
	}
	for dir, patterns := range saved.Inner {
		git.saved[filepath.Join(top, dir)] = patterns
	}
	p := &published{top: top, kept: saved.Kept, git: git, own: validRules(saved.Own)}
	p.findDirs(saved.Served)
	// Whatever a build puts in a dedicated static directory is meant to be
	// published, like Rails' public/assets.
	for dir := range p.dirs {
		p.dirs[dir] = p.dirs[dir] || dir != "."
	}
	return p, nil
}

func patternsOf(rules []rule) (patterns []string) {
	for _, r := range rules {
		patterns = append(patterns, r.pattern)
	}
	return patterns
}
