package sdk

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func tickRequest() *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/tick", nil)
	r.Header.Set("Authorization", "Bearer secret")
	r.Header.Set("Torpor-Schedule", "digest")
	r.Header.Set("Torpor-Schedule-Kind", "once")
	r.Header.Set("Torpor-Schedule-At", "946684800")
	return r
}

func TestTickHasItsNameKindAndTime(t *testing.T) {
	t.Setenv("TORPOR_TOKEN", "secret")
	tick, err := VerifyTick(tickRequest())
	equal(t, "error", err, nil)
	equal(t, "tick", tick, Tick{Name: "digest", Kind: KindOnce, At: epoch})
}

func TestOtherRequestsAreNotTicks(t *testing.T) {
	for name, change := range map[string]func(*http.Request){
		"wrong token": func(r *http.Request) { r.Header.Set("Authorization", "Bearer secreT") },
		"no scheme":   func(r *http.Request) { r.Header.Set("Authorization", "secret") },
		"no name":     func(r *http.Request) { r.Header.Del("Torpor-Schedule") },
		"wrong kind":  func(r *http.Request) { r.Header.Set("Torpor-Schedule-Kind", "twice") },
		"wrong time":  func(r *http.Request) { r.Header.Set("Torpor-Schedule-At", "soon") },
		"a GET":       func(r *http.Request) { r.Method = http.MethodGet },
		"empty token": func(r *http.Request) { t.Setenv("TORPOR_TOKEN", ""); r.Header.Set("Authorization", "Bearer ") },
	} {
		t.Setenv("TORPOR_TOKEN", "secret")
		r := tickRequest()
		change(r)
		_, err := VerifyTick(r)
		equal(t, name, errors.Is(err, ErrNotTick), true)
	}
}
