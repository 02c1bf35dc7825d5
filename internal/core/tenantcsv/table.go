package tenantcsv

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// separators lists the separators that a file may use without declaring one.
	separators = ",;\t|"
	// maxTitleRows is how far down the header is looked for, in rows that are
	// not empty.
	maxTitleRows = 100
)

var (
	spaceBeforeQuote = regexp.MustCompile(`(?m)(^|[` + separators + `]) +"`)
	spaceAfterQuote  = regexp.MustCompile(`(?m)" +($|[` + separators + `])`)
)

var errQuote = errors.New(`a quote is misplaced or never closed: put quotes around the whole cell, and double any " within it`)

// table reads the rows of CSV text.
type table struct {
	header []string
	line   int // where the row last read starts
	reader *csv.Reader
}

// findTable finds the header in text, and returns a table that is positioned just after it. The separator is
// the one that a first line like "sep=;" declares, or else the one that gives the likeliest header.
func findTable(text string) (best *table, ok bool) {
	text = unpadQuotes(text)
	for _, separator := range candidates(text) {
		t := newTable(text, separator)
		if t.seekHeader() && (best == nil || t.beats(best)) {
			best = t
		}
	}
	return best, best != nil
}

// unpadQuotes removes the spaces around quoted cells, which CSV does not allow.
// The reader's own leniency would not do: LazyQuotes lets an unclosed quote
// swallow rows unnoticed, and TrimLeadingSpace takes tabs for padding.
func unpadQuotes(text string) string {
	if strings.Contains(text, ` "`) {
		text = spaceBeforeQuote.ReplaceAllString(text, `$1"`)
	}
	return spaceAfterQuote.ReplaceAllString(text, `"$1`)
}

func candidates(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	declared, ok := strings.CutPrefix(strings.ToLower(strings.Trim(first, `" `)), "sep=")
	if ok && declared != "" {
		return string([]rune(declared)[0])
	}
	return separators
}

func newTable(text string, separator rune) *table {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	return &table{reader: reader}
}

// seekHeader reads up to the first row that has a cell "name".
func (t *table) seekHeader() bool {
	for range maxTitleRows + 1 {
		cells, err := t.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if slices.ContainsFunc(cells, isName) {
			t.header = cells
			return true
		}
	}
	return false
}

// beats reports whether t's header is likelier than other's: higher up, or else wider.
func (t *table) beats(other *table) bool {
	return t.line < other.line || t.line == other.line && len(t.header) > len(other.header)
}

// next returns the trimmed cells of the next row that is not empty, or io.EOF.
func (t *table) next() ([]string, error) {
	for {
		cells, err := t.reader.Read()
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			t.line = malformed.StartLine
			return nil, errQuote
		}
		if err != nil {
			return nil, err
		}
		if isEmpty(cells) {
			continue
		}
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		t.line, _ = t.reader.FieldPos(0)
		return cells, nil
	}
}

func isName(cell string) bool { return strings.EqualFold(cell, "name") }

// isEmpty reports whether cells hold only white space and separators.
func isEmpty(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool {
		return strings.TrimSpace(strings.Trim(cell, separators+" ")) != ""
	})
}
