package commit

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestCleanTextCannotControlATerminalOrBreakATable(t *testing.T) {
	c := Commit{Message: "Fix\tit \x1b[2J\xff\r\n\r\nBody\n", Author: "Ada\nLovelace <ada@example.com>", Branch: "a\u202eb"}.Clean()
	check.Equal(t, "commit", c, Commit{Message: "Fix\tit \\x1b[2J\\xff\n\nBody", Author: "Ada Lovelace <ada@example.com>", Branch: `a\u202eb`})
	check.Equal(t, "cleaned again", c.Clean(), c)
	check.Equal(t, "subject", c.Subject(), `Fix it \x1b[2J\xff`)
	check.Equal(t, "author", c.AuthorName(), "Ada Lovelace")
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	long := strings.Repeat("語", 100_000)
	c := Commit{Message: long, Author: long, Branch: long}.Clean()
	for text, limit := range map[string]int{c.Message: maxMessage, c.Author: maxLine, c.Branch: maxLine} {
		if len(text) > limit || !utf8.ValidString(text) || !strings.HasSuffix(text, "語...") {
			t.Errorf("got %q, for a limit of %d", text, limit)
		}
	}
}

func TestOnlyAWholeHashIsACommit(t *testing.T) {
	for id, valid := range map[string]bool{strings.Repeat("a", 40): true, strings.Repeat("0", 64): true, "abc1234": false, "": false, strings.Repeat("a", 40) + "\n": false} {
		check.Equal(t, "validity of "+id, Commit{ID: id}.Check() == nil, valid)
	}
}
