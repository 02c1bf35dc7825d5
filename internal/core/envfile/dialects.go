package envfile

import (
	"errors"
	"regexp"
	"strings"
)

// Env files have no standard. Syntax on which the common readers agree is read their
// way. Syntax that they read differently is refused, because a misread secret would
// fail much later. Many of the refusals end with this remedy.

const literally = "or put the value in single quotes to take it as it is"

// ambiguity is a piece of syntax that is refused, with the message for it.
type ambiguity struct {
	pattern *regexp.Regexp
	problem string
}

// ambiguousBare applies to an unquoted value, after its comment has been removed.
var ambiguousBare = []ambiguity{
	{regexp.MustCompile("^`"), "backticks are quotes to some programs and a command to others: write the value in single quotes"},
	{regexp.MustCompile(`^\$['"]`), "the value is in a shell's $'...' quotes: write it in double quotes, " + literally},
	{regexp.MustCompile(`^[“”„‘’].*[“”‘’]$`), "the value is in curly quotes: use straight ones"},
	{regexp.MustCompile(`\\$`), "the line ends with a backslash, which some programs take to continue it: join the lines, " + literally},
	{regexp.MustCompile(`\\[ $#'"]`), "a backslash outside quotes is an escape to some programs only: remove it and quote the value, " + literally},
	{regexp.MustCompile(`(;|&&)\s*export\s`), "the line sets several variables: give each its own, " + literally},
}

// ambiguousExported applies to an unquoted value after "export", which a shell would end at a space.
var ambiguousExported = []ambiguity{
	{regexp.MustCompile(`\s[A-Za-z_]\w*=`), "the line sets several variables: give each its own, " + literally},
}

// ambiguousValue applies to any value, after it has been read.
var ambiguousValue = []ambiguity{
	{regexp.MustCompile(`^(encrypted:[A-Za-z0-9+/=]{100,}$|ENC\[AES256_GCM,)`), "the value is encrypted: decrypt the file first, with dotenvx or sops"},
}

func refuse(text string, kinds []ambiguity) error {
	for _, kind := range kinds {
		if kind.pattern.MatchString(text) {
			return errors.New(kind.problem)
		}
	}
	return nil
}

var (
	// special matches the escapes and references in a double-quoted value.
	// reference matches the references alone, for an unquoted value.
	special   = regexp.MustCompile(`(?s)\\(u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|.)|` + reference.String())
	reference = regexp.MustCompile(`\$(\{[A-Za-z_]\w*\}|[A-Za-z_]\w*|[{($])`)

	escapes = map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", `\"`: `"`, `\\`: `\`, `\$`: `$`}

	errEscape    = errors.New(`this has an escape that programs read differently: use only \n, \r, \t, \", \\ and \$, ` + literally)
	errUndefined = errors.New("this refers to a variable that no earlier line sets: set that first, " + literally)
	errBare      = errors.New("a $ before a name refers to a variable in some programs only: write ${NAME}, " + literally)
	errDollar    = errors.New("$$, $(...) and ${...} with more than a name differ from program to program: write the value itself, " + literally)
	errExpansion = errors.New("with its variables filled in, the value is over 1 MiB: shorten it")
)

// expand replaces each match of pattern in text with what it stands for.
func expand(text string, pattern *regexp.Regexp, earlier map[string]string) (_ string, err error) {
	size := len(text)
	text = pattern.ReplaceAllStringFunc(text, func(match string) string {
		var meant string
		if err == nil {
			meant, err = meaning(match, earlier)
		}
		size += len(meant) - len(match)
		if err == nil && size > MaxSize {
			err = errExpansion
		}
		return meant
	})
	return text, err
}

func meaning(match string, earlier map[string]string) (string, error) {
	if match[0] == '\\' {
		return unescape(match)
	}
	key := strings.Trim(match, "${}(")
	value, isSet := earlier[key]
	switch braced := strings.HasSuffix(match, "}"); {
	case key == "":
		return "", errDollar
	case braced && isSet:
		return value, nil
	case braced:
		return "", errUndefined
	case isSet || key == strings.ToUpper(key):
		return "", errBare
	}
	return match, nil // The dollar sign is probably part of a password or a hash.
}

func unescape(match string) (string, error) {
	if meant, ok := escapes[match]; ok {
		return meant, nil
	}
	isCode := len(match) > 2 && (match[1] == 'u' || match[1] == 'x')
	if isCode || strings.ContainsAny(match[1:], "0abfv'`\n") {
		return "", errEscape
	}
	return match, nil
}
