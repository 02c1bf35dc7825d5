package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestKeptEventStreamGetsCommentsBetweenLinesAndOnlyFieldsAreUse(t *testing.T) {
	for what, c := range map[string]struct {
		encoding string
		writes   []string // a heartbeat is due after each
		want     string
		touches  int
	}{
		"an event":           {"", []string{"data: a\n\n"}, "data: a\n\n:\n", 1},
		"the app's comments": {"", []string{": pi", "ng\r\n\r\n"}, ": ping\r\n\r\n:\n", 0},
		"half a line":        {"", []string{"data", ": a\n"}, "data: a\n:\n", 2},
		"half a line's end":  {"", []string{"data: a\r", "\n"}, "data: a\r\n:\n", 1},
		"compressed":         {"gzip", []string{":\n"}, ":\n", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			visitor, touches := httptest.NewRecorder(), 0
			x := &Exchange{w: visitor, Touch: func() { touches++ }}
			stream := x.keepEventStream(&http.Response{ContentLength: -1, Header: http.Header{"Content-Encoding": {c.encoding}}})
			for _, text := range c.writes {
				_, err := io.WriteString(stream, text)
				check.OK(t, err)
				time.Sleep(heartbeatPause + time.Second)
			}
			stream.end()
			time.Sleep(time.Hour)
			check.Equal(t, what, visitor.Body.String(), c.want)
			check.Equal(t, what+", uses", touches, c.touches)
		})
	}
}
