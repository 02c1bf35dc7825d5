package textfile

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const (
	byteOrderMark = "\uFEFF"
	// sampleSize is how many bytes it takes to recognise unmarked UTF-16.
	sampleSize = 4096
)

// toUTF8 converts data if it is UTF-16, and drops the byte-order mark. What is
// malformed in data is malformed in the result, on the same line.
func toUTF8(data []byte) string {
	text := string(data)
	if order, ok := utf16Order(data); ok {
		text = convert(unicode.UTF16(order, unicode.IgnoreBOM), text)
		text = strings.ReplaceAll(text, "\uFFFD", "\xff")
	}
	return strings.TrimLeft(text, byteOrderMark)
}

// utf16Order reports whether data is UTF-16, and in which byte order. Without
// a mark it goes by the zero byte that UTF-16 puts beside each ASCII character.
func utf16Order(data []byte) (order unicode.Endianness, ok bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		return unicode.LittleEndian, true
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		return unicode.BigEndian, true
	}
	sample := data[:min(len(data), sampleSize)]
	var zeros [2]int // at even and at odd offsets
	for i, b := range sample {
		if b == 0 {
			zeros[i%2]++
		}
	}
	order = unicode.LittleEndian
	if zeros[0] > zeros[1] {
		order = unicode.BigEndian
	}
	characters := len(sample) / 2
	return order, max(zeros[0], zeros[1]) > characters/2
}

func fromWindows1252(text string) string { return convert(charmap.Windows1252, text) }

// convert decodes text, with U+FFFD in place of anything malformed.
func convert(from encoding.Encoding, text string) string {
	decoded, _ := from.NewDecoder().String(text) // These decoders replace; they never fail.
	return decoded
}
