package manifest

import (
	"regexp"
	"slices"
	"strings"
)

const blanks = " \t\n"

// Patterns for the pieces of a word in sh.
const (
	bare         = "[^ \t\n;&|()`'\"\\\\]"
	escaped      = `\\(?s:.)`
	singleQuoted = `'[^']*'`
	doubleQuoted = `"(?:[^"\\]|` + escaped + `)*"`
	quoted       = escaped + `|` + singleQuoted + `|` + doubleQuoted
	word         = `(?:` + bare + `|` + quoted + `)+`
)

var (
	anyWord   = regexp.MustCompile(word)
	anyQuoted = regexp.MustCompile(quoted)
	onlyWords = regexp.MustCompile(`^` + word + `(?:[ \t]+` + word + `)*$`)
	// nested matches what has quoting rules of its own, which the patterns
	// above would misread: substitutions, comments, and quotes within ${...}.
	nested = regexp.MustCompile("`" + `|\$\(|[ \t\n]#|\$\{[^}]*['"]`)
	// program matches a literal program name, or a path. No variable in a path can turn it into a builtin.
	program = regexp.MustCompile(`^(?:\w[\w.+-]*|(?:[\w.~$][\w.${}+@-]*)?/[^=<>]*)$`)
	// inert matches a word in which sh finds nothing special.
	inert = regexp.MustCompile(`^[\w./:,+@%=-]+$`)

	unescape = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`", "\\\n", "")
)

// builtins lists the keywords and builtins that could be mistaken for a program's
// name. It covers dash, ash and bash, any of which may be /bin/sh.
var builtins = strings.Fields(`
	alias bg bind break builtin caller case cd chdir command compgen complete
	compopt continue coproc declare dirs disown do done echo elif else enable
	esac eval exec exit export false fc fg fi for function getopts hash help
	history if in jobs kill let local logout mapfile popd printf pushd pwd read
	readarray readonly return select set shift shopt source suspend test then
	time times trap true type typeset ulimit umask unalias unset until wait while`)

// Quote returns s as one word for sh, in quotes only if it needs them.
func Quote(s string) string {
	if inert.MatchString(s) && !isAssignment(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

func isAssignment(s string) bool { return strings.Contains(s, "=") && !strings.HasPrefix(s, "-") }

// canExec reports whether text is certainly one simple external command, which
// means the same with exec in front.
func canExec(text string) bool {
	if !onlyWords.MatchString(text) || nested.MatchString(text) {
		return false
	}
	first := unquote(anyWord.FindString(text))
	return program.MatchString(first) && !slices.Contains(builtins, first)
}

func splitWords(text string) []string {
	var words []string
	for _, w := range anyWord.FindAllString(text, -1) {
		if w != "\\\n" {
			words = append(words, unquote(w))
		}
	}
	return words
}

func unquote(w string) string {
	return anyQuoted.ReplaceAllStringFunc(w, func(piece string) string {
		switch piece[0] {
		case '\'':
			return piece[1 : len(piece)-1]
		case '"':
			return unescape.Replace(piece[1 : len(piece)-1])
		}
		return strings.TrimSuffix(piece[1:], "\n")
	})
}
