package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/textfile"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

const (
	ignoreFile    = ".torporignore"
	maxIgnoreFile = 1 << 20
	anyDepth      = "**"
)

// rule is one line of a file in gitignore syntax. It matches only a path itself, and not
// the paths below it, so "!config" does not bring back "config/.env".
type rule struct {
	globs    []string // One for each name in a path, or anyDepth.
	anchored bool     // If not, the only glob applies to the path's last name.
	dirOnly  bool
	negated  bool
	pattern  string // as it was written
}

// readRules returns the rules in dir's ignore file, if it has one.
func readRules(dir string) ([]rule, error) {
	text, err := readIgnoreFile(dir, ignoreFile)
	if err != nil {
		return nil, err
	}
	return parseRules(text)
}

// readIgnoreFile returns the text of a file in dir, which is empty if the file is missing.
func readIgnoreFile(dir, name string) (string, error) {
	file, err := openRegular(os.OpenFile, filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", fault.Invalid.Errorf("read %s: %w", name, fstree.Cause(err))
	}
	defer func() { _ = file.Close() }()
	return textfile.Read(name, file, maxIgnoreFile)
}

func parseRules(text string) ([]rule, error) {
	var rules []rule
	for i, line := range strings.Split(text, "\n") {
		pattern := strings.TrimRight(line, " ")
		if backslashes := len(pattern) - len(strings.TrimRight(pattern, `\`)); backslashes%2 == 1 && pattern != line {
			pattern += " " // The first trailing space was escaped.
		}
		if pattern == "" || pattern[0] == '#' {
			continue
		}
		r, err := parseRule(pattern)
		if err != nil {
			return nil, textfile.Errorf(ignoreFile, i+1, "%.60q is not a valid pattern: check its brackets and backslashes", pattern)
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func parseRule(pattern string) (r rule, err error) {
	r.pattern = pattern
	pattern, r.negated = strings.CutPrefix(pattern, "!")
	pattern, r.dirOnly = strings.CutSuffix(pattern, "/")
	r.anchored = strings.Contains(pattern, "/")
	pattern = escapeOrClass.ReplaceAllStringFunc(pattern, translateClass)
	r.globs = strings.Split(strings.TrimPrefix(pattern, "/"), "/")
	if r.anchored && r.globs[len(r.globs)-1] == anyDepth {
		r.globs = append(r.globs, "*") // "dir/**" matches the contents of dir, but not dir itself.
	}
	for _, glob := range r.globs {
		if _, err := path.Match(glob, ""); err != nil {
			return rule{}, err
		}
	}
	return r, nil
}

var (
	escaped       = regexp.MustCompile(`\\.`)
	escapeOrClass = regexp.MustCompile(`\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]`)
	namedClasses  = strings.NewReplacer(
		"[:alnum:]", "0-9A-Za-z", "[:alpha:]", "A-Za-z", "[:digit:]", "0-9", "[:xdigit:]", "0-9A-Fa-f",
		"[:lower:]", "a-z", "[:upper:]", "A-Z", "[:blank:]", " \t", "[:space:]", " \t-\r",
		"[:punct:]", "!-.:-@\\[-`{-~", "[:graph:]", "!-.0-~", "[:print:]", " -.0-~", "[:cntrl:]", "\x01-\x1f\x7f",
	)
)

// translateClass rewrites one of git's bracket expressions for [path.Match].
func translateClass(class string) string {
	if class[0] != '[' {
		return class
	}
	open, body := "[", class[1:len(class)-1]
	if strings.IndexAny(body, "!^") == 0 {
		open, body = "[^", body[1:]
	}
	if strings.IndexAny(body, "]-") == 0 {
		body = `\` + body
	}
	if strings.HasSuffix(body, "-") && !strings.HasSuffix(body, `\-`) {
		body = body[:len(body)-1] + `\-`
	}
	return open + namedClasses.Replace(body) + "]"
}

// isLiteral reports whether the rule has no wildcard.
func (r rule) isLiteral() bool {
	return !strings.ContainsAny(escaped.ReplaceAllString(r.pattern, ""), "*?[")
}

// lastMatch returns the last rule that matches a path, which is the rule that applies.
func lastMatch(rules []rule, path string, isDir bool) (rule, bool) {
	names := strings.Split(path, "/")
	for _, r := range slices.Backward(rules) {
		if (isDir || !r.dirOnly) && r.matches(names) {
			return r, true
		}
	}
	return rule{}, false
}

func (r rule) matches(names []string) bool {
	if !r.anchored {
		return matchName(r.globs[0], names[len(names)-1])
	}
	// On a mismatch, the latest anyDepth takes one more name.
	g, n := 0, 0
	retryG, retryN := -1, 0
	for n < len(names) {
		switch {
		case g < len(r.globs) && r.globs[g] == anyDepth:
			g++
			retryG, retryN = g, n
		case g < len(r.globs) && matchName(r.globs[g], names[n]):
			g, n = g+1, n+1
		case retryG >= 0:
			retryN++
			g, n = retryG, retryN
		default:
			return false
		}
	}
	return g == len(r.globs)
}

func matchName(glob, name string) bool {
	ok, _ := path.Match(glob, name) // parseRule has checked the glob.
	return ok
}
