// Package fault marks the errors that a user can act on, so that the API can
// choose a status code, and the command line an exit status, without reading
// the text.
package fault

import (
	"errors"
	"fmt"
)

// Kind classifies an error by what the caller can do about it.
type Kind int

const (
	// Internal is the kind of every unmarked error.
	Internal Kind = iota
	// Invalid means that the input is wrong whatever the node's state.
	Invalid
	// NotFound means that the input names something that does not exist.
	NotFound
	// Conflict means that the node's present state rules the request out.
	Conflict
	// TooMany means that a limit on the number of something has been reached.
	TooMany
	// Failed means that the node tried the request, and the app failed.
	Failed
	// Unavailable means that the node lacks something that the request needs.
	Unavailable
	// Unauthorized means that the caller has not shown who it is.
	Unauthorized
	// Forbidden means that the caller may not do this.
	Forbidden
	// Exists means that the request was only to create something, and that thing exists.
	Exists
)

// Errorf formats an error of this kind, as [fmt.Errorf] does.
func (k Kind) Errorf(format string, args ...any) error {
	return marked{kind: k, error: fmt.Errorf(format, args...)}
}

// KindOf returns the kind of the outermost marked error in err's chain.
func KindOf(err error) Kind {
	m, _ := errors.AsType[marked](err)
	return m.kind
}

type marked struct {
	error
	kind Kind
}

func (m marked) Unwrap() error { return m.error }
