// Package textfile turns text as editors and spreadsheets save it into UTF-8
// with LF line ends, and formats errors that name a file and a line.
package textfile

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
)

// Read returns the text in r, as [Decode] does. It refuses more than limit
// bytes, without reading the rest. The file's name is only for errors.
func Read(file string, r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", fmt.Errorf("read %s: %w", file, err)
	}
	if err := CheckSize(file, data, limit); err != nil {
		return "", err
	}
	return Decode(file, data)
}

// CheckSize refuses data of more than limit bytes.
func CheckSize(file string, data []byte, limit int64) error {
	if int64(len(data)) <= limit {
		return nil
	}
	return Errorf(file, 0, "the file is over the limit of %s: make it smaller", human.Bytes(limit))
}

// Decode returns data as UTF-8 with no byte-order mark and only LF line ends.
// It accepts UTF-8, and UTF-16 that starts with a byte-order mark. It guesses
// no other encoding: the error names the first line that cannot be read.
func Decode(file string, data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", Errorf(file, 0, "%w: save the file as plain text in UTF-8", err)
	}
	text := strings.TrimLeft(string(decoded), "\uFEFF") // Some tools add a second mark.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")

	// RuneError matches both invalid UTF-8 and what the decoder puts in place of
	// invalid UTF-16. In a file of valid UTF-8, it is an ordinary character.
	isUTF8 := utf8.Valid(data)
	number := 0
	for line := range strings.Lines(text) {
		number++
		malformed := !isUTF8 && strings.ContainsRune(line, utf8.RuneError)
		if malformed || strings.ContainsRune(line, 0) {
			return "", Errorf(file, number, "this line is not UTF-8 text: save the file as plain text in UTF-8")
		}
	}
	return text, nil
}

// Errorf returns an error of kind [fault.Invalid] that reads
// "file:line: message", or "file: message" when line is 0.
func Errorf(file string, line int, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if line == 0 {
		return fault.Invalid.Errorf("%s: %w", file, err)
	}
	return fault.Invalid.Errorf("%s:%d: %w", file, line, err)
}
