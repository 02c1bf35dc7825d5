package manifest_test

import (
	"slices"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func TestOneExternalCommandReplacesItsShell(t *testing.T) {
	for _, text := range []string{
		"gunicorn app:app -b $HOST:$PORT",
		"./server --port=${PORT:-80} >log",
		`python3 -c 'import a; a.run()' "x|y" a\;b`,
		`"./my server" '#1'`,
		"$HOME/bin/app",
		"env A=1 app \\\n  --quiet",
	} {
		want := []string{"/bin/sh", "-c", "exec " + text}
		if got := (manifest.Command{Shell: "\n  " + text + "\n"}).Argv(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyOtherScriptKeepsItsShell(t *testing.T) {
	for _, text := range []string{
		"a; b", "a && b", "a &", "a | b", "(a)", "a\nb", "a `b`", "a $(b)", `a "$(b "'")"; c "'"`,
		"A=1 app", "A=/bin app", "exec app", "cd web", ". ./run", `"exit" 1`, "! app", "time app", ": x",
		"$RUN app", ">/tmp/log app", "-app", "# app", "a # it's\nb # it's", "app 'open", `app \`,
	} {
		want := []string{"/bin/sh", "-c", text}
		if got := (manifest.Command{Shell: text}).Argv(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnArrayRunsAsItIs(t *testing.T) {
	args := []string{"./app", "--port=80", "$PORT", "it's", "", "A=1"}
	c := manifest.Command{Args: args}
	if !slices.Equal(c.Argv(), args) || !slices.Equal(c.Words(), args) {
		t.Errorf("got argv %q and words %q, want %q", c.Argv(), c.Words(), args)
	}
	if got, want := c.String(), `./app --port=80 '$PORT' 'it'\''s' '' 'A=1'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWordsLoseQuotesAndOperators(t *testing.T) {
	c := manifest.Command{Shell: "cd web&&app \\\n" + ` -b "$HOST":80 'a b' c\ d "\"e\f"`}
	want := []string{"cd", "web", "app", "-b", "$HOST:80", "a b", "c d", `"e\f`}
	if got := c.Words(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzQuotedTextIsOneWord(f *testing.F) {
	f.Add("it's \"$a\"\\\n;")
	f.Fuzz(func(t *testing.T, s string) {
		c := manifest.Command{Shell: manifest.Quote(s)}
		if got := c.Words(); !slices.Equal(got, []string{s}) {
			t.Fatalf("%s: got %q, want %q", c, got, s)
		}
	})
}
