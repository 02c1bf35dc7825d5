package manifest

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// key is the full name of a place in a manifest, such as
// "sleep.ignore[0].path". The empty key is the whole manifest.
type key string

func (k key) child(name string) key {
	if k == "" {
		return key(name)
	}
	return k + "." + key(name)
}

func (k key) item(index int) key { return key(fmt.Sprintf("%s[%d]", k, index)) }

func (k key) parent() key { return k[:max(0, strings.LastIndexAny(string(k), ".["))] }

// String returns the key without its indexes, as users know it. An error's line
// number shows which item is meant.
func (k key) String() string { return indexes.ReplaceAllString(string(k), "") }

var indexes = regexp.MustCompile(`\[\d+\]`)

// errorf returns an error about the key. The message begins with the key's
// name, so format should continue that sentence.
func (k key) errorf(format string, args ...any) error {
	return k.blame(fault.Invalid.Errorf("%s %w", k, fmt.Errorf(format, args...)))
}

// wrap puts the key's name before the message of err. It returns nil if err is nil.
func (k key) wrap(err error) error {
	if err == nil {
		return nil
	}
	return k.blame(fault.Invalid.Errorf("%s: %w", k, err))
}

// blame attaches the key to err without changing the message, so that [Parse] can add the line.
func (k key) blame(err error) error { return keyError{key: k, error: err} }

// keyError is an error that [Parse] can trace to a line.
type keyError struct {
	error
	key key
}

func (e keyError) Unwrap() error { return e.error }

// lines holds the line of each key that a file sets.
type lines map[key]int

func (l lines) has(k key) bool { return l[k] != 0 }

// nearest returns the line of k, or else of the closest key that encloses k, or else 0.
func (l lines) nearest(k key) int {
	for k != "" && !l.has(k) {
		k = k.parent()
	}
	return l[k]
}
