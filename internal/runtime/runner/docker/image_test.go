package docker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// The engine here is a stand-in, since the one that tests have may not have containerd's image store.
func TestOnlyAnImageThatCameFromItsRegistryIsPulledAgain(t *testing.T) {
	const digests, descriptor = `"RepoDigests": ["web@sha256:0"]`, `, "Descriptor": {"digest": "sha256:0"}`
	for what, tt := range map[string]struct {
		image             string
		inRegistry, pulls bool
	}{
		"built, in the classic store":      {`"RepoDigests": []`, true, false},
		"pulled, in the classic store":     {digests, false, true},
		"built, in containerd's store":     {digests + descriptor, false, false},
		"pulled, in containerd's store":    {digests + descriptor, true, true},
		"pulled, as the engine remembers":  {digests + descriptor + `, "Identity": {"Pull": [{"Repository": "docker.io/library/web"}]}`, false, true},
		"pulled from elsewhere and tagged": {digests + descriptor + `, "Identity": {"Pull": [{"Repository": "docker.io/library/other"}]}`, false, false},
	} {
		t.Run(what, func(t *testing.T) {
			var pulled atomic.Bool
			engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch path := r.URL.Path; {
				case strings.HasSuffix(path, "/images/web/json"):
					_, _ = fmt.Fprintf(w, "{%s}", tt.image)
				case strings.HasSuffix(path, "/distribution/web@sha256:0/json") && tt.inRegistry:
					_, _ = fmt.Fprint(w, "{}")
				case strings.HasSuffix(path, "/images/create"):
					pulled.Store(true)
				case path != "/_ping":
					http.NotFound(w, r)
				}
			}))
			defer engine.Close()
			t.Setenv("DOCKER_HOST", "tcp://"+engine.Listener.Addr().String())
			t.Setenv("DOCKER_CONFIG", t.TempDir())
			r, err := Open(Config{Dir: t.TempDir()})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = r.Close() }()
			if err := r.fetchImage(t.Context(), "web", func([]string) {}); err != nil || pulled.Load() != tt.pulls {
				t.Errorf("pulled is %v (%v), want %v", pulled.Load(), err, tt.pulls)
			}
		})
	}
}
