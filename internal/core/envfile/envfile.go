// Package envfile reads dotenv files. Their values are secrets, so no error contains a value, or any part of a
// line that might be a value. [Parse] shows the syntax, and dialects.go lists what is refused as ambiguous.
package envfile

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

// MaxSize is the size of the largest env file, in bytes.
const MaxSize = 1 << 20

var wellFormed = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Parse returns the variables in data, which has lines like these:
//
//	# a comment
//	PLAIN = trimmed text  # a comment needs a space before it
//	export SINGLE='taken as it is, over any number of lines; it'\''s as in a shell'
//	DOUBLE="likewise, but for \n \r \t \" \\ and \$"
//	URL=https://${PLAIN}/
//
// Outside single quotes, ${NAME} is the value on an earlier line. A name may repeat only with the same value.
func Parse(file string, data []byte) (map[string]string, error) {
	if err := textfile.CheckSize(file, data, MaxSize); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(file, data)
	if err != nil {
		return nil, err
	}
	variables := map[string]string{}
	lineOf := map[string]int{}
	size := 0
	for s := (scanner{rest: text, line: 1, earlier: variables}); s.more(); {
		line := s.line
		key, value, err := s.pair()
		if err == nil {
			err = check(key, value)
		}
		if err != nil {
			return nil, textfile.Errorf(file, line, "%w", err)
		}
		if earlier, ok := variables[key]; ok && earlier != value {
			return nil, textfile.Errorf(file, line, "%.40s has another value on line %d: keep one of the two", key, lineOf[key])
		}
		size += len(value)
		if size > MaxSize {
			return nil, textfile.Errorf(file, line, "with their variables filled in, the values up to here are over 1 MiB: shorten them")
		}
		variables[key], lineOf[key] = value, line
	}
	return variables, nil
}

func check(key, value string) error {
	// A malformed name may be a stray line of a secret, and CheckVariable
	// would quote it.
	if !wellFormed.MatchString(key) {
		return errors.New("the text before = is not a variable name: use letters, digits and underscores, and no digit first")
	}
	return cmp.Or(name.CheckVariable(key, value), refuse(value, ambiguousValue))
}
