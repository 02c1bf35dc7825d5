package detect

import (
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

// These limits bound how much of a project is read.
const (
	maxFile        = 1 << 20
	maxEntries     = 10_000 // summed over all directories
	maxDepth       = 4
	maxSourceBytes = 16 << 20
)

var (
	sourceExtensions = strings.Fields(".go .py .rb .ru .php .js .mjs .cjs .ts")
	// foreignDirs contain files that are not the app's own code, or do not run in its server.
	foreignDirs = strings.Fields("node_modules vendor venv site-packages __pycache__ dist test tests testdata spec static staticfiles assets")
)

// project is a directory that is being recognised.
type project struct {
	app          name.App
	dir, machine fs.FS
	sources      []source // the shallowest first
	// err describes the first file that was asked for by name and exists, but cannot be read.
	err error
}

// source is a file of code.
type source struct{ path, text string }

func open(app name.App, dir, machine fs.FS) *project {
	p := &project{app: app, dir: dir, machine: machine}
	entries, bytes := maxEntries, int64(maxSourceBytes)
	for queue := []string{"."}; len(queue) > 0 && entries > 0; queue = queue[1:] {
		for _, e := range p.list(queue[0], entries) {
			entries--
			switch file := path.Join(queue[0], e.Name()); {
			case strings.HasPrefix(e.Name(), ".") || strings.HasSuffix(file, "_test.go"):
			case e.IsDir():
				if strings.Count(file, "/") < maxDepth && !slices.Contains(foreignDirs, e.Name()) && !p.has(file+"/pyvenv.cfg") {
					queue = append(queue, file)
				}
			case slices.Contains(sourceExtensions, path.Ext(file)):
				bytes -= p.addSource(file, min(bytes, maxFile))
			}
		}
	}
	return p
}

// addSource reads a source file, and returns the number of bytes read. It skips a file
// that is longer than limit or is not text, since that only loses a hint.
func (p *project) addSource(file string, limit int64) int64 {
	info, err := fs.Stat(p.dir, file)
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return 0
	}
	if text, err := p.read(file); err == nil {
		p.sources = append(p.sources, source{file, text})
	}
	return info.Size()
}

// list returns up to limit of a directory's entries, by name, or none if it cannot be read.
func (p *project) list(dir string, limit int) []fs.DirEntry {
	f, err := p.dir.Open(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	listable, ok := f.(fs.ReadDirFile)
	if !ok {
		return nil
	}
	entries, _ := listable.ReadDir(limit)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// has reports whether file is a regular file. Unlike a pipe, that is safe to open.
func (p *project) has(file string) bool {
	info, err := fs.Stat(p.dir, file)
	return err == nil && info.Mode().IsRegular()
}

func (p *project) hasDir(dir string) bool {
	info, err := fs.Stat(p.dir, dir)
	return err == nil && info.IsDir()
}

// first returns the first of the files that exists, or "".
func (p *project) first(files ...string) string {
	if at := slices.IndexFunc(files, p.has); at >= 0 {
		return files[at]
	}
	return ""
}

// text returns the joined text of the files that exist, with LF line endings.
func (p *project) text(files ...string) string {
	var texts []string
	for _, file := range files {
		if p.has(file) {
			text, err := p.read(file)
			p.fail(err)
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}

// decodeJSON decodes a file. It leaves into unchanged if the file does not exist.
func (p *project) decodeJSON(file string, into any) {
	if !p.has(file) {
		return
	}
	if err := json.Unmarshal([]byte(p.text(file)), into); err != nil {
		p.fail(textfile.Errorf(file, 0, "this is not the JSON that belongs in it: %w", err))
	}
}

func (p *project) read(file string) (string, error) {
	f, err := p.dir.Open(file)
	if err != nil {
		return "", fault.Invalid.Errorf("%w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err = cmp.Or(err, textfile.CheckSize(file, data, maxFile)); err != nil {
		return "", err
	}
	return textfile.Decode(file, data)
}

func (p *project) fail(err error) { p.err = cmp.Or(p.err, err) }

// code returns the sources that have one of the extensions.
func (p *project) code(extensions ...string) (found []source) {
	for _, s := range p.sources {
		if slices.Contains(extensions, path.Ext(s.path)) {
			found = append(found, s)
		}
	}
	return found
}

// installed reports whether the machine has a path that matches one of the patterns.
func (p *project) installed(patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		found, _ := fs.Glob(p.machine, pattern) // Only a malformed pattern fails.
		return len(found) > 0
	})
}

func anyMatch(sources []source, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(sources, func(s source) bool { return pattern.MatchString(s.text) })
}

// capture returns what the pattern's first group matches in text, or "".
func capture(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*(?:#|//).*$`)

func uncommented(text string) string { return commentLine.ReplaceAllString(text, "") }

// names reports whether a list of dependencies, in any format, has the package.
func names(dependencies, pkg string) bool {
	spellings := strings.NewReplacer("-", "[-_]", "_", "[-_]").Replace(regexp.QuoteMeta(pkg))
	return regexp.MustCompile(`(?i)(?:^|[\s"'/])` + spellings + `(?:$|[^\w.-])`).MatchString(uncommented(dependencies))
}
