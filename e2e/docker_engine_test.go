package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// serveRegistry serves one image, of one file, to the user ann. It returns the image's name.
func serveRegistry(t *testing.T) string {
	var files, layer bytes.Buffer
	archive, zipper := tar.NewWriter(&files), gzip.NewWriter(&layer)
	check.OK(t, errors.Join(archive.WriteHeader(&tar.Header{Name: t.TempDir()[1:] + "/file"}), archive.Close()))
	_, err := zipper.Write(files.Bytes())
	check.OK(t, errors.Join(err, zipper.Close()))
	digest := func(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
	const kind = "application/vnd.docker."
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Cmd": ["/file"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, digest(files.Bytes()))
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": "%sdistribution.manifest.v2+json",
		"config": {"mediaType": "%[1]scontainer.image.v1+json", "size": %d, "digest": %q},
		"layers": [{"mediaType": "%[1]simage.rootfs.diff.tar.gzip", "size": %[4]d, "digest": %[5]q}]}`,
		kind, len(config), digest(config), layer.Len(), digest(layer.Bytes()))
	contents := map[string][]byte{"v2": {}, "latest": manifest, digest(manifest): manifest, digest(config): config, digest(layer.Bytes()): layer.Bytes()}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", kind+"distribution.manifest.v2+json")
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "se:cret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contents[path.Base(r.URL.Path)]))
	}))
	t.Cleanup(registry.Close)
	return registry.Listener.Addr().String() + "/private"
}

func TestImageIsPulledWithTheLoginOfTheNodesUser(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	image := serveRegistry(t)
	config := t.TempDir()
	t.Cleanup(func() { _, _ = n.engine.ImageRemove(context.Background(), image, client.ImageRemoveOptions{}) })
	n.stop()
	n.Env = []string{"DOCKER_CONFIG=" + config}
	n.start()
	a := n.container("blog", fmt.Sprintf("image = %q", image))
	check.Contains(t, n.exits(1, "ship", a.dir), "docker login "+path.Dir(image))
	check.Write(t, config, "config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, path.Dir(image), base64.StdEncoding.EncodeToString([]byte("ann:se:cret"))))
	check.Contains(t, n.run("ship", a.dir), "v1")
	check.Equal(t, "tags", len(n.engine.Tags(n.id())), 1)
}

// relayEngine returns a DOCKER_HOST that leads to the engine, and hangs while it is told to.
func relayEngine(t *testing.T, n dockerNode, hangs *atomic.Bool) string {
	relay := n.engine.Relay()
	host := n.engine.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // The server notices that a client has left only once the body has been read.
		for r.Body = io.NopCloser(bytes.NewReader(body)); hangs.Load() && r.Context().Err() == nil; {
			time.Sleep(10 * time.Millisecond)
		}
		relay.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { // This runs before the relay's cleanup, because the node needs the engine in order to stop.
		hangs.Store(false)
		n.stop()
	})
	return host
}

func TestEngineThatHangsHoldsUpOnlyContainersThatMustStart(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	var hangs atomic.Bool
	n.stop()
	n.Env = []string{"DOCKER_HOST=" + relayEngine(t, n, &hangs)}
	n.start()
	awake := n.container("awake")
	asleep := n.container("asleep")
	process := n.sleeper("process")
	awake.deploy()
	asleep.deploy()
	asleep.order("sleep")

	hangs.Store(true)
	n.kill()
	n.start()
	waiter := asleep.beginVisit("/")
	asleep.awaitPhase(lifecycle.PhaseWaking)
	awake.assertServes("v1")
	process.assertServes("v1")
	hangs.Store(false)
	served(t, waiter())
	awake.assertStory("start v1")
}
