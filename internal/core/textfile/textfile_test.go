package textfile_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

func wantInvalid(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Invalid || err.Error() != want {
		t.Errorf("got error %v\nwant invalid %s", err, want)
	}
}

func TestEveryWayOfSavingGivesTheSameText(t *testing.T) {
	const want = "a\né€\n"
	for form, data := range map[string]string{
		"clean":            want,
		"marked UTF-8":     "\xef\xbb\xbf" + want,
		"CRLF":             "a\r\né€\r\n",
		"marked CRLF":      "\xef\xbb\xbfa\r\né€\r\n",
		"CR":               "a\ré€\r",
		"marked UTF-16 LE": "\xff\xfea\x00\r\x00\n\x00\xe9\x00\xac\x20\n\x00",
		"marked UTF-16 BE": "\xfe\xff\x00a\x00\n\x00\xe9\x20\xac\x00\n",
	} {
		if got, err := textfile.Decode("f", []byte(data)); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", form, got, err, want)
		}
	}
}

func TestWhatIsNotTextIsRefusedByLine(t *testing.T) {
	for form, data := range map[string]string{
		"Windows-1252":   "a\r\ncaf\xe9\r\n",
		"a false mark":   "\xef\xbb\xbfa\ncaf\xe9\n",
		"NUL":            "a\nb\x00c\n",
		"lone surrogate": "\xff\xfea\x00\n\x00\x00\xd8b\x00",
		"half a unit":    "\xff\xfea\x00\n\x00b",
	} {
		t.Run(form, func(t *testing.T) {
			_, err := textfile.Decode("f", []byte(data))
			wantInvalid(t, err, "f:2: this line is not UTF-8 text: save the file as plain text in UTF-8")
		})
	}
}

func TestUTF16WithNoMarkIsRefused(t *testing.T) {
	for _, data := range []string{"a\x00\n\x00", "\x00a\x00\n"} {
		_, err := textfile.Decode("f", []byte(data))
		wantInvalid(t, err, "f:1: this line is not UTF-8 text: save the file as plain text in UTF-8")
	}
}

func TestReadStopsAtTheLimit(t *testing.T) {
	if got, err := textfile.Read("f", strings.NewReader("ab\r\n"), 4); got != "ab\n" || err != nil {
		t.Errorf("at the limit: got %q, %v", got, err)
	}
	tooFar := iotest.ErrReader(errors.New("read past the limit"))
	_, err := textfile.Read("f", io.MultiReader(strings.NewReader("abcde"), tooFar), 4)
	wantInvalid(t, err, "f: the file is over the limit of 4 B: make it smaller")
}

func TestReadDoesNotBlameTheUserForABrokenReader(t *testing.T) {
	_, err := textfile.Read("f", iotest.ErrReader(io.ErrClosedPipe), 4)
	if !errors.Is(err, io.ErrClosedPipe) || fault.KindOf(err) != fault.Internal {
		t.Errorf("got %v of kind %d, want the reader's error, unmarked", err, fault.KindOf(err))
	}
}

func FuzzDecodedTextIsCleanAndStable(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbfa\r\nb\r"))
	f.Add([]byte("\xff\xfea\x00\x3d\xd8\x00\xde"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := textfile.Decode("f", data)
		if err != nil {
			return
		}
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			t.Fatalf("%q is not clean", text)
		}
		if again, err := textfile.Decode("f", []byte(text)); again != text || err != nil {
			t.Fatalf("%q decodes again to %q, %v", text, again, err)
		}
	})
}
