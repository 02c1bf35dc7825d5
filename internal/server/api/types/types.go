// Package types has the requests and results of a node's HTTP API. The server and the client both
// import it, so the client needs nothing of the server.
//
// A type's name is the name of its schema in openapi.yaml, and its tags are the public JSON.
package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/sys/problem"
)

// TimeOrNull returns t in UTC, or nil for the zero time.
func TimeOrNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// StringOrNull returns nil for an empty string.
func StringOrNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// DefaultInstance stands in a path for an app's default instance.
const DefaultInstance = "-"

// ErrorTrailer follows an archive that failed after it had begun, and says why. That is then unfinished.
const ErrorTrailer = "Torpor-Error"

// StreamError is the last line of a stream that has failed after it began.
type StreamError struct {
	Error *problem.Problem `json:"error,omitzero"`
}
