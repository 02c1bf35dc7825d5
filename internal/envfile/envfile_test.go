package envfile_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/envfile"
	"github.com/torpor-host/torpor/internal/fault"
)

func TestValuesAreReadAsDotenvWritesThem(t *testing.T) {
	for text, value := range map[string]string{
		"A=1":                          "1",
		"A=":                           "",
		"A= # comment":                 "",
		"A=#fff":                       "#fff",
		"A=a#b\t# comment":             "a#b",
		"A=a=b==":                      "a=b==",
		`A=it's "so"\n`:                `it's "so"\n`,
		"A=$B ${C}":                    "$B ${C}",
		"  export\tA  =  one two  ":    "one two",
		"# comment\n\n  # B=2\nA=1\n":  "1",
		"A=1\nA='1'":                   "1",
		`A=' # \n "$B" \' # comment`:   ` # \n "$B" \`,
		`A="\n\r\t\"\\n\$B\d" # it's`:  "\n\r\t\"\\n$B\\d",
		"A='one\n\n# two'":             "one\n\n# two",
		"\uFEFFA=\"one\r\ntwo\"\r\n":   "one\ntwo",
		"\xff\xfeA\x00=\x00\xe9\x00":   "é",
		"A\u00a0=\u00a0\"one\"\u00a0 ": "one",
	} {
		want := map[string]string{"A": value}
		if got, err := envfile.Parse(".env", []byte(text)); !maps.Equal(got, want) || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestEveryVariableIsReturned(t *testing.T) {
	got, err := envfile.Parse(".env", []byte("export=1\nexported='2\n'\nexport b=3\n"))
	want := map[string]string{"export": "1", "exported": "2\n", "b": "3"}
	if !maps.Equal(got, want) || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestFaultsAreRefusedByLineWithoutShowingSecrets(t *testing.T) {
	for _, tt := range []struct{ text, want string }{
		{"A='1\n2'\nsecret", ".env:3: this line is not NAME=value: start a comment with #, and put a value of several lines in quotes"},
		{"A=1\nsec/ret==", ".env:2: the text before = is not a variable name: use letters, digits and underscores, and no digit first"},
		{"=secret", ".env:1: the text before = is not a variable name: use letters, digits and underscores, and no digit first"},
		{"\nA=\"secret\\\"\nB=1", ".env:2: the quote that opens here is never closed: add the closing one"},
		{"A='secret\nB='secret'", ".env:1: the quote that opens here closes in the middle of line 2: close it where the value ends"},
		{`A="sec"ret`, `.env:1: there is text after the closing quote: quote the whole value, and write a " within double quotes as \"`},
		{"A=secret\n\nA=other", ".env:3: A has another value on line 1: keep one of the two"},
		{"PORT=secret", ".env:1: torpor sets PORT itself: leave it out"},
		{"A=1\nB=secr\xe9t", ".env:2: this line is not UTF-8 text: save the file as plain text in UTF-8"},
		{strings.Repeat("#", envfile.MaxSize+1), ".env: the file is over the limit of 1 MiB: make it smaller"},
	} {
		_, err := envfile.Parse(".env", []byte(tt.text))
		if fault.KindOf(err) != fault.Invalid || err.Error() != tt.want {
			t.Errorf("%.40q: got error %v\nwant invalid %s", tt.text, err, tt.want)
		}
	}
}

func FuzzVariablesSurviveBeingWrittenAgain(f *testing.F) {
	f.Add("# c\nexport A = 1 # c\nB='x\ny'\nC=\"\\\"\\r\"\n")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, text string) {
		want, err := envfile.Parse(".env", []byte(text))
		if err != nil {
			if fault.KindOf(err) != fault.Invalid || !strings.HasPrefix(err.Error(), ".env:") {
				t.Fatalf("got %v, want an invalid error that names the file", err)
			}
			return
		}
		var again []byte
		for key, value := range want {
			again = fmt.Appendf(again, "%s=\"%s\"\n", key, escape.Replace(value))
		}
		if got, err := envfile.Parse(".env", again); !maps.Equal(got, want) || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
