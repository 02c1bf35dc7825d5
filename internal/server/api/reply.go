package api

import (
	"bufio"
	"encoding/json"
	"iter"
	"net/http"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

const (
	linesType   = "application/x-ndjson"
	archiveType = "application/gzip"
)

// reply writes the response to a call: one JSON document, or a stream with one document a line.
type reply struct {
	w         http.ResponseWriter
	to        *http.Request
	streaming bool
	opaque    bool // a stream of git's has begun, to which no error can be added
	following bool // the stream continues until the call is cancelled
	// succeeding, unless nil, is called just before a successful document is sent.
	succeeding func()
}

// follow says whether the stream continues until the call is cancelled. An
// upgrade does not wait for such a call.
func (r *reply) follow(in *request, following bool) {
	r.following = following
	if following {
		quiesce.Interruptible(in.Context())
	}
}

func (r *reply) begin(status int, contentType string) {
	r.w.Header().Set("Content-Type", contentType)
	r.w.WriteHeader(status)
}

func (r *reply) fail(err error) {
	switch {
	case r.opaque: // Git reports that the answer was cut short.
	case r.streaming:
		_ = sendLines(r, []types.StreamError{{Error: problem.Of(err)}}) // If this fails, the caller has gone.
	default:
		writeError(r.w, r.to, err)
	}
}

// sendResult answers with result, unless there is an error to return.
func sendResult[T any](r *reply, result T, err error) error {
	if err == nil {
		send(r, http.StatusOK, result)
	}
	return err
}

func send[T any](r *reply, status int, document T) {
	if r.succeeding != nil {
		r.succeeding()
	}
	r.begin(status, "application/json")
	_ = json.NewEncoder(r.w).Encode(document) // It fails only if the caller has gone.
}

// sendArray writes an array without holding it in memory.
func sendArray[T any](r *reply, elements iter.Seq[T]) {
	r.begin(http.StatusOK, "application/json")
	w := bufio.NewWriterSize(r.w, 32<<10)
	enc, separator := json.NewEncoder(w), ""
	_, _ = w.WriteString("[") // w remembers its first error, which Encode returns.
	for e := range elements {
		_, _ = w.WriteString(separator)
		separator = ","
		if enc.Encode(e) != nil {
			return
		}
	}
	_, _ = w.WriteString("]\n")
	_ = w.Flush()
}

// sendLines adds lines to a stream. The first call sends the header.
func sendLines[T any](r *reply, lines []T) error {
	if !r.streaming {
		r.streaming = true
		r.begin(http.StatusOK, linesType)
	}
	enc := json.NewEncoder(r.w)
	for _, line := range lines {
		if err := enc.Encode(line); err != nil {
			return err
		}
	}
	return http.NewResponseController(r.w).Flush()
}
