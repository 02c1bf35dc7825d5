package bundle

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

// gitignore says which paths git would ignore. It reads git's files itself, so it
// also works with no git and no repository. Its paths are absolute.
type gitignore struct {
	dirs map[string]*gitDir // the directories that have been read
	err  error              // the first failure to read a file
	// saved is nil, except when the paths are in a release. It then has the
	// patterns that each directory had when it was packed.
	saved map[string][]string
}

// gitDir is what git knows of one directory.
type gitDir struct {
	path    string
	prefix  string  // in a release, the text to put before a path for these rules
	parent  *gitDir // nil at the top
	rules   []rule
	ignored bool // the directory is ignored, and so is everything in it
}

// newGitignore reads the rules that apply to an app's directory, starting from the enclosing repository.
func newGitignore(app string) *gitignore {
	g := &gitignore{dirs: make(map[string]*gitDir)}
	g.addTop(repositoryOf(app))
	// A repository that ignores the whole app, as a dotfiles repository in a home
	// directory may, is not the app's repository.
	if g.dir(app).ignored {
		clear(g.dirs)
		g.addTop(app)
	}
	return g
}

// repositoryOf returns the nearest directory that has a .git, or else dir.
func repositoryOf(dir string) string {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
	}
	return dir
}

func (g *gitignore) addTop(top string) {
	rules := slices.Concat(g.read(filepath.Join(top, ".git", "info", "exclude")), g.read(filepath.Join(top, ".gitignore")))
	g.dirs[top] = &gitDir{path: top, rules: rules}
}

// dir returns what is known of the top directory or of one below it, and reads its rules on first use.
func (g *gitignore) dir(path string) *gitDir {
	if known := g.dirs[path]; known != nil {
		return known
	}
	d := &gitDir{path: path, parent: g.dir(filepath.Dir(path)), ignored: g.ignores(path, true)}
	if !d.ignored {
		d.rules = g.rulesOf(path)
	}
	g.dirs[path] = d
	return d
}

// rulesOf returns the rules of a directory below the top. In a release, a directory
// with no saved rules may have got a .gitignore from the build.
func (g *gitignore) rulesOf(dir string) []rule {
	if patterns, ok := g.saved[dir]; ok {
		return validRules(patterns)
	}
	file := filepath.Join(dir, ".gitignore")
	if _, err := os.Readlink(file); err == nil && g.saved != nil {
		return nil // A build's link could lead to any of the node's files.
	}
	return g.read(file)
}

// ignores reports whether git ignores a path below the top. The nearest file with a matching rule wins.
func (g *gitignore) ignores(path string, isDir bool) bool {
	d := g.dir(filepath.Dir(path))
	if d.ignored {
		return true
	}
	for ; d != nil; d = d.parent {
		if r, ok := lastMatch(d.rules, d.prefix+strings.TrimPrefix(path[len(d.path):], "/"), isDir); ok {
			return !r.negated
		}
	}
	return false
}

// ignoresAllOf reports whether git ignores a directory, or everything that could be in it, as with "dist/*".
func (g *gitignore) ignoresAllOf(dir string) bool {
	const anyName = "\x00" // Only a wildcard matches it.
	if !g.ignores(filepath.Join(dir, anyName), false) {
		return false
	}
	if g.dir(dir).ignored {
		return true
	}
	children, _ := os.ReadDir(dir) // Packing reports a directory that cannot be read.
	return !slices.ContainsFunc(children, func(child fs.DirEntry) bool {
		return !strings.HasPrefix(child.Name(), ".") && !g.ignores(filepath.Join(dir, child.Name()), child.IsDir())
	})
}

// read returns a file's rules.
func (g *gitignore) read(path string) []rule {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, err := readGitFile(path)
	if err != nil && g.err == nil {
		g.err = fault.Invalid.Errorf("read the git ignore rules, which decide what [[static]] must not publish: %w", err)
	}
	return validRules(strings.Split(text, "\n"))
}

// validRules parses patterns. Like git, it skips a line that is not a valid pattern.
func validRules(lines []string) (rules []rule) {
	for _, line := range lines {
		parsed, _ := parseRules(line)
		rules = append(rules, parsed...)
	}
	return rules
}

func readGitFile(path string) (string, error) {
	file, err := openRegular(os.OpenFile, path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxIgnoreFile+1))
	if err = cmp.Or(err, textfile.CheckSize(path, data, maxIgnoreFile)); err != nil {
		return "", err
	}
	// Git accepts any bytes, and the edge reads these files in stored releases, so they must not be refused.
	// Data with a zero byte is UTF-16, which Decode handles.
	if !slices.Contains(data, 0) {
		data = mendUTF8(data)
	}
	return textfile.Decode(path, data)
}

// mendUTF8 reads each byte that is not part of valid UTF-8 as Windows-1252. The rest
// stays as it is, so that one stray byte cannot change what the other rules match.
func mendUTF8(data []byte) (mended []byte) {
	for len(data) > 0 {
		char, size := utf8.DecodeRune(data)
		if char == utf8.RuneError && size == 1 {
			char = charmap.Windows1252.DecodeByte(data[0])
		}
		mended = utf8.AppendRune(mended, char)
		data = data[size:]
	}
	return mended
}
