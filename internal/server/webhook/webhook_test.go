package webhook

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestMessageThatIsGivenUpIsLogged(t *testing.T) {
	for what, tc := range map[string]struct {
		status int
		age    time.Duration
		posts  int32
		logged string
	}{
		"taken":      {http.StatusNoContent, 0, 1, ""},
		"refused":    {http.StatusGone, 0, 1, "the status 410"},
		"redirected": {http.StatusTemporaryRedirect, 0, 1, "the status 307"},
		"too old":    {http.StatusOK, maxAge, 0, "too old"},
	} {
		var posts atomic.Int32
		receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			posts.Add(1)
			http.Redirect(w, r, "/elsewhere", tc.status)
		}))
		t.Cleanup(receiver.Close)
		hook, err := New(receiver.URL, strings.Repeat("s", minSecret))
		if err != nil {
			t.Fatal(err)
		}
		var log bytes.Buffer
		hook.deliver(t.Context(), &Message{Timestamp: time.Now().Add(-tc.age)}, slog.New(slog.NewTextHandler(&log, nil)))
		if posts.Load() != tc.posts || !strings.Contains(log.String(), tc.logged) || tc.logged == "" && log.Len() > 0 {
			t.Errorf("%s: got %d posts, and the log %q", what, posts.Load(), &log)
		}
	}
}
