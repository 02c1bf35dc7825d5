package envfile_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/envfile"
	"github.com/torpor-host/torpor/internal/core/fault"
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
		"A=$2y$10$N9qo8u pa$word$":     "$2y$10$N9qo8u pa$word$",
		`A=Server=x;Database=y`:        "Server=x;Database=y",
		`A=C:\bin\tool`:                `C:\bin\tool`,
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
		{"TORPOR_TOKEN=secret", ".env:1: torpor sets TORPOR_TOKEN itself: leave it out"},
		{"A=1\nB=secr\xe9t", ".env:2: this line is not UTF-8 text: save the file as plain text in UTF-8"},
		{strings.Repeat("#", envfile.MaxSize+1), ".env: the file is over the limit of 1.0 MiB: make it smaller"},
	} {
		_, err := envfile.Parse(".env", []byte(tt.text))
		if fault.KindOf(err) != fault.Invalid || err.Error() != tt.want {
			t.Errorf("%.40q: got error %v\nwant invalid %s", tt.text, err, tt.want)
		}
	}
}

func TestReferenceIsTheValueOnAnEarlierLine(t *testing.T) {
	got, err := envfile.Parse(".env", []byte("N='a$B'\nBARE=${N}/x\nDOUBLE=\"${N} \\${N}\"\nSINGLE='${N}'"))
	want := map[string]string{"N": "a$B", "BARE": "a$B/x", "DOUBLE": "a$B ${N}", "SINGLE": "${N}"}
	if !maps.Equal(got, want) || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestSyntaxThatDialectsReadDifferentlyIsRefusedByLine(t *testing.T) {
	for line, want := range map[string]string{
		"A=`secret`":                        "backticks",
		`A=$'secret\n'`:                     "shell's",
		"A=“secret”":                        "curly quotes",
		"A=secret\\\nB=2":                   "ends with a backslash",
		`A=secret\ too`:                     "backslash outside quotes",
		"export A=secret B=2":               "several variables",
		"A=secret; export B=2":              "several variables",
		"A=${secret}":                       "no earlier line",
		`A="${N:-secret}"`:                  "more than a name",
		"A=$(cat secret)":                   "more than a name",
		"A=$$2y$$10$$secret":                "more than a name",
		"A=$HOME/secret":                    "write ${NAME}",
		`A="$n/secret"`:                     "write ${NAME}",
		`A="secret\u00e9"`:                  "escape",
		`A="secret\'s"`:                     "escape",
		"A=\"secret\\\ntoo\"":               "escape",
		"A: secret":                         "not NAME=value",
		`A="""secret"""`:                    "after the closing quote",
		"A=ENC[AES256_GCM,secret]":          "encrypted",
		"A=" + strings.Repeat("${n}", 2000): "over 1 MiB",
	} {
		_, err := envfile.Parse(".env", []byte("n="+strings.Repeat("x", 1000)+"\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), ".env:2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want line 2 and %q", line, err, want)
		}
	}
}

func FuzzVariablesSurviveBeingWrittenAgain(f *testing.F) {
	f.Add("# c\nexport A = 1 # c\nB='x\ny'\nC=\"\\\"\\r\"\n")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\r", `\r`)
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
