package accesslog

import (
	"strings"
	"time"
	"unicode"

	"github.com/torpor-host/torpor/internal/core/name"
)

// maxText bounds each field that a visitor chooses.
const maxText = 512

// Entry describes a request that has ended. It deliberately omits the query,
// and any header that could contain a secret.
type Entry struct {
	At        time.Time     `json:"at"` // when the request began
	Client    string        `json:"client,omitempty"`
	User      string        `json:"user,omitempty"` // only if the password was correct
	Scheme    string        `json:"scheme"`
	Host      string        `json:"host"`
	Method    string        `json:"method"`
	Path      string        `json:"path"`
	Protocol  string        `json:"protocol"`
	UserAgent string        `json:"user_agent,omitempty"`
	Instance  name.Instance `json:"instance,omitempty"`
	Status    int           `json:"status,omitempty"` // zero if the visitor left before the response
	Reason    string        `json:"reason,omitempty"` // set if torpor itself answered
	Cause     string        `json:"cause,omitempty"`  // why the app's response was missing or cut short
	Bytes     int64         `json:"bytes"`            // of the response's body
	MS        float64       `json:"ms"`
	WaitedMS  float64       `json:"waited_ms,omitempty"`
}

// bound shortens the fields that a visitor controls, and makes them printable. It copies
// them, because a substring would keep the whole request in memory.
func (e *Entry) bound() {
	for _, field := range [...]*string{&e.User, &e.Host, &e.Method, &e.Path, &e.Protocol, &e.UserAgent, &e.Reason, &e.Cause} {
		*field = strings.Clone(strings.Map(printable, (*field)[:min(len(*field), maxText)]))
	}
}

func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return unicode.ReplacementChar
	}
	return r
}
