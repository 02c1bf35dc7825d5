package name_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

func wantInvalid(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Invalid || err.Error() != want {
		t.Errorf("got error %v\nwant invalid %s", err, want)
	}
}

func TestInstanceNameSplitsIntoAppAndLocalPart(t *testing.T) {
	longest := strings.Repeat("a", 63)
	for _, tt := range []struct {
		in    string
		app   name.App
		local string
	}{
		{"blog", "blog", ""},
		{"blog/acme", "blog", "acme"},
		{"9-a/0", "9-a", "0"},
		{"blog/" + longest, "blog", longest},
	} {
		got, err := name.ParseInstance(tt.in)
		if err != nil || string(got) != tt.in || got.App() != tt.app || got.Local() != tt.local || got.IsDefault() != (tt.local == "") {
			t.Errorf("%q: got app %q, local %q, default %t, error %v", tt.in, got.App(), got.Local(), got.IsDefault(), err)
		}
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	const rule = " is not valid: use lower-case letters, digits and inner hyphens"
	for in, want := range map[string]string{
		"":                      "the app name is empty",
		"/acme":                 "the app name is empty",
		"blog/":                 "the instance name is empty",
		"Blog":                  `app name "Blog"` + rule,
		"-blog":                 `app name "-blog"` + rule,
		"blog-":                 `app name "blog-"` + rule,
		"blog/..":               `instance name ".."` + rule,
		"blog/a/b":              `instance name "a/b"` + rule,
		"blog/\x1b":             `instance name "\x1b"` + rule,
		strings.Repeat("a", 64): `app name "aaaaaaaaaaaaaaaaaaaa"... has 64 characters; the limit is 63`,
	} {
		_, err := name.ParseInstance(in)
		wantInvalid(t, err, want)
	}
	_, err := name.ParseChannel("my_beta")
	wantInvalid(t, err, `channel name "my_beta"`+rule)
}

func TestHostsAreNormalised(t *testing.T) {
	for in, want := range map[string]name.Host{
		"localhost":         "localhost",
		"Blog.Example.COM.": "blog.example.com",
		"*.Example.com":     "*.example.com",
	} {
		got, err := name.ParseHost(in)
		if got != want || err != nil || got.IsWildcard() != (in[0] == '*') {
			t.Errorf("%q: got %q (wildcard: %t), %v; want %q", in, got, got.IsWildcard(), err, want)
		}
	}
}

func TestBadHostsAreRefused(t *testing.T) {
	const example = "use a name like blog.example.com or *.example.com"
	for in, remedy := range map[string]string{
		"":              example,
		"*":             example,
		"a.*.com":       example,
		"a..com":        example,
		"https://a.com": "give the name alone, with no scheme, port or path",
		"a.com:80":      "give the name alone, with no scheme, port or path",
		"bücher.de":     "write an international name in its xn-- form",
	} {
		_, err := name.ParseHost(in)
		wantInvalid(t, err, `host "`+in+`" is not valid: `+remedy)
	}
	_, err := name.ParseHost(strings.Repeat("a.", 127) + "a")
	wantInvalid(t, err, `host "a.a.a.a.a.a.a.a.a.a."... has 255 characters; the limit is 253`)
}

func TestRequestHostDropsPortCaseAndFinalDot(t *testing.T) {
	for header, want := range map[string]name.Host{
		"":                     "",
		"Blog.localhost.:8080": "blog.localhost",
		"[::1]":                "[::1]",
		"[::1]:80":             "[::1]",
	} {
		if got := name.RequestHost(header); got != want {
			t.Errorf("%q: got %q, want %q", header, got, want)
		}
	}
}

func TestIDsAndReleasesSurviveJSON(t *testing.T) {
	type record struct {
		ID      name.ID
		Release name.Release
	}
	for text, want := range map[string]record{
		`{"ID":"00000000000000ff","Release":"v7"}`: {255, 7},
		`{"ID":"0000000000000000","Release":null}`: {},
	} {
		if got, err := json.Marshal(want); string(got) != text || err != nil {
			t.Errorf("marshal %v: got %s, %v; want %s", want, got, err, text)
		}
		var got record
		if err := json.Unmarshal([]byte(text), &got); got != want || err != nil {
			t.Errorf("unmarshal %s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestBadIDsAndReleasesAreRefused(t *testing.T) {
	for _, in := range []string{"", "ff", "000000000000000g", "00000000000000001"} {
		if id, err := name.ParseID(in); err == nil {
			t.Errorf("%q: got id %v, want an error", in, id)
		}
	}
	for _, in := range []string{"", "v0", "v-1", "latest", "v4294967296"} {
		_, err := name.ParseRelease(in)
		wantInvalid(t, err, `"`+in+`" is not a release: use a name like v7`)
	}
}

func TestVariablesAreCheckedWithoutShowingTheValue(t *testing.T) {
	longest := strings.Repeat("x", 128<<10-len("_a1=\x00"))
	wantInvalid(t, name.CheckProcessVariable("PORT"), "torpor sets PORT itself: leave it out")
	for _, key := range []string{"1A", "A-B", "discovery.type"} {
		if err := name.CheckVariable(key, "value"); err != nil {
			t.Errorf("%s, for a container: %v", key, err)
		}
		wantInvalid(t, name.CheckProcessVariable(key), `"`+key+`" is not a variable name, except in a container: use letters, digits and underscores, and no digit first`)
	}
	if err := name.CheckVariable("_a1", longest); err != nil {
		t.Errorf("the longest variable: %v", err)
	}
	for _, tt := range []struct{ key, value, want string }{
		{"A=B", "secret", `"A=B" is not a variable name: use letters, digits and underscores`},
		{"A\u00a0", "secret", `"A\u00a0" is not a variable name: use letters, digits and underscores`},
		{"TORPOR_X", "secret", "torpor sets TORPOR_X itself: leave it out"},
		{"A", "secret\x00", "the value of A is not UTF-8 text: encode it, as base64 for example"},
		{"A", "secret\xff", "the value of A is not UTF-8 text: encode it, as base64 for example"},
		{"_a1", longest + "x", "_a1 is over 128 KiB, more than a program can be given: put it in a file"},
	} {
		wantInvalid(t, name.CheckVariable(tt.key, tt.value), tt.want)
	}
}
