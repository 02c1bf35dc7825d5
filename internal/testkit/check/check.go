// Package check has the assertions and small helpers that tests share.
package check

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// OK ends the test if err is not nil.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

// Contains fails the test unless text has every one of the parts.
func Contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// Lacks fails the test if text has the part.
func Lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q should not be in:\n%s", part, text)
	}
}

// Near fails the test unless got is at least want, and less than a second more. It is for fake time.
func Near(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got < want || got >= want+time.Second {
		t.Errorf("%s: got %v, want %v or just over", what, got, want)
	}
}

// Decode returns the value in a JSON text, or ends the test.
func Decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

// Write makes a file and the directories above it, and returns its path.
func Write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
	OK(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Exists reports whether there is a file, a directory or a link at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
