package htpasswd

import (
	"strings"
	"testing"
)

const long = "a long pässword: with colons, and more than thirty-two bytes"

// made holds lines that Apache's htpasswd printed, with their passwords.
var made = map[Line]string{
	"ann:$2y$04$S8I/xI5RGFppd7Ac/qmd7O/A5WAqvRpGkovuH68Urc7NsMDauLIS2": "secret",
	"ann:$2y$04$y3p1ZvYcQaxwLDmqAemYquFL55q4LTxpIdmOtDqWGyh9U9RRhqfJm": long,
	"ann:$apr1$j6n7Jtcx$JHbsNHl18r51cDKTybnBf1":                        "secret",
	"ann:$apr1$itcI3Erg$YBMF3jJVB.mEHIynrgMTs1":                        long,
	"ann:$apr1$8fycm1iR$jaEtoezLDH.vgsg8nYo8q/":                        "",
	"ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=":                            "secret",
}

func TestOnlyItsOwnPasswordMatchesALine(t *testing.T) {
	for line, password := range made {
		if !line.Matches(password) || line.Matches(password+"x") || line.Matches(string(line)) {
			t.Errorf("%s does not match just %q", line, password)
		}
	}
}

func TestBadLineIsExplainedAndNotRepeated(t *testing.T) {
	tail := strings.Repeat("a", 53)
	for line, want := range map[string]string{
		"hunter2":                   "USER:HASH",
		":hunter2":                  "USER:HASH",
		"ann:hunter2":               "not a whole",
		"ann:$2y$10$hunter2":        "not a whole",
		"ann:$6$salt$hunter2":       "not a whole",
		"ann:$$apr1$$salt$$hunter2": "doubled",
		"a\nn:$2y$10$" + tail:       "control",
		"ann:$2y$31$" + tail:        "cost is 31",
		"ann:$2y$03$" + tail:        "cost is 03",
	} {
		err := Line(line).Validate()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || Line(line).Matches("hunter2") {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func FuzzMatches(f *testing.F) {
	for line, password := range made {
		f.Add(string(line), password)
	}
	f.Fuzz(func(t *testing.T, line, password string) {
		if Line(line).Matches(password) && Line(line).Validate() != nil {
			t.Errorf("%q is not valid, yet matches", line)
		}
	})
}
