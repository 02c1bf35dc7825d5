package envfile

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

var (
	errNotPair    = errors.New("this line is not NAME=value: start a comment with #, and put a value of several lines in quotes")
	errUnclosed   = errors.New("the quote that opens here is never closed: add the closing one")
	errAfterQuote = errors.New(`there is text after the closing quote: quote the whole value, and write a " within double quotes as \"`)
)

// scanner splits an env file into names and values.
type scanner struct {
	rest string // what is still to read
	line int    // the line on which rest starts

	earlier map[string]string // the variables that a value may refer to
}

// more skips blank lines and comments, and reports whether anything is left.
func (s *scanner) more() bool {
	for s.rest != "" {
		line := s.restOfLine()
		if !isBlankOrComment(line) {
			return true
		}
		s.skip(min(len(line)+len("\n"), len(s.rest)))
	}
	return false
}

// pair reads NAME=value. It does not validate the name.
func (s *scanner) pair() (key, value string, err error) {
	before, after, ok := strings.Cut(s.restOfLine(), "=")
	if !ok {
		return "", "", errNotPair
	}
	key = strings.TrimSpace(before)
	words := strings.Fields(key)
	exported := len(words) == 2 && words[0] == "export"
	if exported {
		key = words[1]
	}
	s.skip(len(before) + len("="))

	trimmed := strings.TrimLeftFunc(after, unicode.IsSpace)
	if !strings.HasPrefix(trimmed, `"`) && !strings.HasPrefix(trimmed, `'`) {
		s.skip(len(after))
		value, err = s.bare(strings.TrimSpace(cutComment(after)), exported)
		return key, value, err
	}
	s.skip(len(after) - len(trimmed))
	value, err = s.quoted()
	return key, value, err
}

// bare reads a value that has no quotes.
func (s *scanner) bare(text string, exported bool) (string, error) {
	err := refuse(text, ambiguousBare)
	if err == nil && exported {
		err = refuse(text, ambiguousExported)
	}
	if err != nil {
		return "", err
	}
	return expand(text, reference, s.earlier)
}

// quoted reads a value from its opening quote to the end of its last line.
func (s *scanner) quoted() (string, error) {
	end := closingQuote(s.rest)
	if end < 0 {
		return "", errUnclosed
	}
	value := s.rest[1:end]
	var err error
	if s.rest[0] == '"' {
		value, err = expand(value, special, s.earlier)
	} else {
		value = strings.ReplaceAll(value, shellQuote, "'")
	}
	opened := s.line
	s.skip(end + 1)
	switch {
	case strings.TrimSpace(cutComment(s.restOfLine())) == "":
		return value, err
	case s.line != opened:
		return "", fmt.Errorf("the quote that opens here closes in the middle of line %d: close it where the value ends", s.line)
	}
	return "", errAfterQuote
}

func (s *scanner) restOfLine() string {
	line, _, _ := strings.Cut(s.rest, "\n")
	return line
}

func (s *scanner) skip(n int) {
	s.line += strings.Count(s.rest[:n], "\n")
	s.rest = s.rest[n:]
}

// shellQuote is how a shell, and a program that writes for one, puts a single quote in single quotes.
const shellQuote = `'\''`

// closingQuote returns the index of the quote that closes text[0], or -1.
func closingQuote(text string) int {
	for i := 1; i < len(text); i++ {
		switch {
		case text[0] == '\'' && strings.HasPrefix(text[i:], shellQuote):
			i += len(shellQuote) - 1
		case text[i] == text[0]:
			return i
		case text[i] == '\\' && text[0] == '"':
			i++
		}
	}
	return -1
}

// cutComment returns text up to the first # that follows white space.
func cutComment(text string) string {
	afterSpace := false
	for i, r := range text {
		if r == '#' && afterSpace {
			return text[:i]
		}
		afterSpace = unicode.IsSpace(r)
	}
	return text
}

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}
