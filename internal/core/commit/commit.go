// Package commit describes the git commit that a release was made from.
package commit

import (
	"regexp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
)

// A release's record is kept in memory on every node, so its texts are cut to these lengths in bytes.
const (
	maxMessage = 1000
	maxLine    = 250
)

var wellFormed = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Commit is what the sender of a release says about its source. Its JSON is both the stored form and the API's.
type Commit struct {
	ID      string `json:"id"`
	Message string `json:"message"`
	Author  string `json:"author"`           // as in "Ada <ada@example.com>"
	Branch  string `json:"branch,omitzero"`  // empty for a detached checkout
	Changed bool   `json:"changed,omitzero"` // the checkout had changes that were not committed
}

// Check refuses an ID that git could not have made.
func (c Commit) Check() error {
	if !wellFormed.MatchString(c.ID) {
		return fault.Invalid.Errorf("%.70q is not a commit: give its whole hash, in lower case", c.ID)
	}
	return nil
}

// Clean returns c with texts that are short and safe to print. Only the message may have several lines.
func (c Commit) Clean() Commit {
	c.Message = cut(human.Printable(strings.TrimSpace(strings.ReplaceAll(c.Message, "\r\n", "\n"))), maxMessage)
	c.Author = cut(oneLine(c.Author), maxLine)
	c.Branch = cut(oneLine(c.Branch), maxLine)
	return c
}

// Short returns the start of the ID, followed by a plus sign if the checkout had changes.
func (c Commit) Short() string {
	short := c.ID[:min(len(c.ID), 7)]
	if c.Changed {
		return short + "+"
	}
	return short
}

// Subject returns as much of the message's first line as suits a table.
func (c Commit) Subject() string {
	first, _, _ := strings.Cut(c.Message, "\n")
	return cut(oneLine(first), 72)
}

// AuthorName returns the author without the address.
func (c Commit) AuthorName() string {
	author, _, _ := strings.Cut(c.Author, " <")
	return cut(author, 40)
}

func oneLine(text string) string { return human.Printable(strings.Join(strings.Fields(text), " ")) }

// cut shortens valid UTF-8 to at most limit bytes, and marks the cut.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}
