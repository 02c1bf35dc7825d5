package keys_test

import (
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/store/keys"
)

func TestRecoveryKeyIsFoundHoweverItWasKept(t *testing.T) {
	key, former := keys.NewRecoveryKey(), keys.NewRecoveryKey()
	for _, text := range []string{
		key.Text(),
		"# a comment\n\n  " + key.Text() + "  # another\n",
		"# " + former.Text() + "\n" + key.Text(),
		"web1: " + strings.ToLower(key.Text()),
		`{"key":"` + key.Text() + `","bucket":"/mnt/copies"}`,
	} {
		if got, err := keys.ParseRecoveryKey(text); got != key {
			t.Errorf("%q: got another key (%v)", text, err)
		}
	}
}

func TestBadRecoveryKeyIsExplainedAndNotRepeated(t *testing.T) {
	good := keys.NewRecoveryKey().Text()
	for text, want := range map[string]string{
		"":                              "no recovery key",
		"# " + good:                     "no recovery key",
		good[:len(good)-8]:              "cut short",
		good[:len(good)-8] + "AAAAAAAA": "mistyped",
		good + "\n" + keys.NewRecoveryKey().Text(): "several",
	} {
		if _, err := keys.ParseRecoveryKey(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), good[20:40]) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseRecoveryKey(f *testing.F) {
	f.Add("# comment\n" + keys.NewRecoveryKey().Text())
	f.Fuzz(func(t *testing.T, text string) {
		key, err := keys.ParseRecoveryKey(text)
		if again, _ := keys.ParseRecoveryKey(key.Text()); err == nil && again != key {
			t.Errorf("%q does not survive being written and read", text)
		}
	})
}
