// Package problem carries errors over HTTP as RFC 9457 problem details. An error's
// [fault.Kind] becomes the status code, and is restored from it.
package problem

import (
	"encoding/json"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// Problem is the body of an error response.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

var statuses = map[fault.Kind]int{
	fault.Internal:     http.StatusInternalServerError,
	fault.Invalid:      http.StatusBadRequest,
	fault.NotFound:     http.StatusNotFound,
	fault.Conflict:     http.StatusConflict,
	fault.TooMany:      http.StatusTooManyRequests,
	fault.Failed:       http.StatusFailedDependency,
	fault.Unavailable:  http.StatusServiceUnavailable,
	fault.Unauthorized: http.StatusUnauthorized,
	fault.Forbidden:    http.StatusForbidden,
	fault.Exists:       http.StatusPreconditionFailed,
}

// New returns a problem with the given status.
func New(status int, detail string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

// Of returns the problem that stands for err.
func Of(err error) *Problem { return New(statuses[fault.KindOf(err)], err.Error()) }

// Err is the inverse of [Of].
func (p *Problem) Err() error {
	for kind, status := range statuses {
		if status == p.Status {
			return kind.Errorf("%s", p.Detail)
		}
	}
	return fault.Internal.Errorf("%s", p.Detail)
}

// Write sends the problem as the whole response.
func (p *Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // If the write fails, the client has gone.
}
