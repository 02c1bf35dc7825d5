package rpc

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/catalogtest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestWorkerMayMakeOnlyTheCallsThatAreMeantForIt(t *testing.T) {
	const signer, worker, stranger name.ID = 1, 2, 3
	c := catalogtest.Open(t)
	check.OK(t, c.Update(t.Context(), func(tx *catalog.Tx) error {
		tx.PutNode(&catalog.Node{ID: signer, Name: "signer"})
		tx.PutNode(&catalog.Node{ID: worker, Name: "worker", Worker: true})
		return nil
	}))
	network := Among(c, &node{id: signer})
	for _, called := range []string{"open", "closed"} {
		Define(network, called, Read, func(ctx context.Context, _ None) (bool, error) { return WorkerOf(ctx) != 0, nil })
	}
	network.AllowWorkers("open")
	// As in an upgrade, the calls pass a proxy to a socket that also has the admin's API.
	admin := http.NewServeMux()
	admin.Handle(Prefix+"/", network)
	admin.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "admin") })
	successor := httptest.NewServer(admin)
	defer successor.Close()
	target, err := url.Parse(successor.URL)
	check.OK(t, err)
	peers := Identify(httputil.NewSingleHostReverseProxy(target))

	for _, c := range []struct {
		from       name.ID
		path, want string
	}{
		{signer, "/peer/call/closed", "false"},
		{worker, "/peer/call/open", "true"},
		{worker, "/peer/call/closed", "does not tell a worker"},
		{stranger, "/peer/call/closed", "does not tell a worker"},
		{worker, "/v1/tokens", "not found"},
		{worker, "/peer/../v1/tokens", ""},
	} {
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), peerKey{}, c.from), http.MethodPost, c.path, strings.NewReader("{}"))
		r.Header.Set(callerHeader, signer.String())
		r.Header.Set("Connection", callerHeader)
		w := httptest.NewRecorder()
		peers.ServeHTTP(w, r)
		check.Contains(t, w.Body.String(), c.want)
		check.Lacks(t, w.Body.String(), "admin")
	}
}
