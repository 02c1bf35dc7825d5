package problem

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestErrorKeepsItsKindAndTextAcrossHTTP(t *testing.T) {
	for kind, status := range map[fault.Kind]int{
		fault.Internal: 500, fault.Invalid: 400, fault.NotFound: 404, fault.Conflict: 409, fault.TooMany: 429,
		fault.Failed: 424, fault.Unavailable: 503, fault.Unauthorized: 401, fault.Forbidden: 403, fault.Exists: 412,
	} {
		w := httptest.NewRecorder()
		Of(fmt.Errorf("deploy: %w", kind.Errorf("the disk is 100%% full"))).Write(w)
		check.Equal(t, "status", w.Code, status)
		received := check.Decode[*Problem](t, w.Body.String()).Err()
		check.Equal(t, fmt.Sprint("kind of status ", status), fault.KindOf(received), kind)
		check.Equal(t, "text", received.Error(), "deploy: the disk is 100% full")
	}
}

func TestUnmarkedErrorIsSentAsAnInternalProblem(t *testing.T) {
	w := httptest.NewRecorder()
	Of(errors.New("broken")).Write(w)
	check.Equal(t, "media type", w.Result().Header.Get("Content-Type"), "application/problem+json")
	check.Equal(t, "body", w.Body.String(), `{"title":"Internal Server Error","status":500,"detail":"broken"}`+"\n")
}

func TestStatusWithNoKindIsAnInternalError(t *testing.T) {
	err := New(http.StatusBadGateway, "the proxy gave up").Err()
	check.Equal(t, "kind", fault.KindOf(err), fault.Internal)
	check.Equal(t, "text", err.Error(), "the proxy gave up")
}

func TestOnlyAnUnknownCallerIsAskedForAToken(t *testing.T) {
	for status, want := range map[int]string{http.StatusUnauthorized: "Bearer", http.StatusForbidden: ""} {
		w := httptest.NewRecorder()
		New(status, "refused").Write(w)
		check.Equal(t, fmt.Sprint("challenge with status ", status), w.Result().Header.Get("WWW-Authenticate"), want)
	}
}
