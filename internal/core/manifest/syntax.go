package manifest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/torpor-host/torpor/internal/core/textfile"
)

// explanations rewords the TOML library's errors, which can be told apart only by
// their text. The first entry with a matching symptom applies.
var explanations = []struct {
	symptoms []string
	message  string
}{
	{[]string{"already", "should be a table"}, "this key or table is set twice: keep one, or merge the two"},
	{[]string{"escape"}, `a backslash in double quotes starts an escape: write \\, or put the text in single quotes`},
	{[]string{"terminated", "cannot have new lines"}, `a quote is not closed: close it on the same line, or use """ around several lines`},
	{[]string{"control characters"}, "this line has a control character: remove it"},
	{[]string{"array", "inline table", "table name"}, "a bracket or comma is missing or misplaced: close each [ and {, and put one comma between items"},
	{[]string{"after key", "start of key"}, `this line is not TOML: write key = "value", [table] or # comment`},
}

// explainTOML turns the library's error about text into one with a remedy.
func explainTOML(file string, text []byte, err error) error {
	var line, column int
	if located, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column = located.Position()
	}
	if r := runeAt(text, line, column); r > unicode.MaxASCII {
		return textfile.Errorf(file, line, "%#U may appear only within straight quotes: retype it as a plain space, quote or letter", r)
	}
	shows := func(symptom string) bool { return strings.Contains(err.Error(), symptom) }
	for _, e := range explanations {
		if slices.ContainsFunc(e.symptoms, shows) {
			return textfile.Errorf(file, line, "%s", e.message)
		}
	}
	return textfile.Errorf(file, line, `this value is not TOML: write one setting a line, with text in straight quotes, as in idle = "15m"`)
}

// runeAt returns the character at a line and byte column, both from 1, or 0.
func runeAt(text []byte, line, column int) rune {
	for content := range bytes.Lines(text) {
		line--
		if line == 0 && column <= len(content) {
			r, _ := utf8.DecodeRune(content[column-1:])
			return r
		}
	}
	return 0
}
