// Package dockertest gives tests the real engine, and images made of this machine's own files.
package dockertest

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

const waitTimeout = 2 * time.Minute

// Engine is the machine's Docker engine.
type Engine struct {
	*client.Client
	t testing.TB
}

// Need marks the test as slow, and skips it unless there is an engine whose containers' files it may remove.
func Need(t testing.TB) Engine {
	t.Helper()
	require.Slow(t)
	require.Part(t, runtime.GOOS == "linux", "a Docker engine on Linux")
	require.Root(t)
	engine, err := client.New(client.FromEnv)
	if err == nil {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, err = engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		t.Cleanup(func() { _ = engine.Close() })
	}
	require.Part(t, err == nil, "a Docker engine")
	return Engine{Client: engine, t: t}
}

func (e Engine) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Relay returns a handler that passes each call on to the engine, for a test to put faults in front of.
func (e Engine) Relay() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport:     &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return e.Dialer()(ctx) }},
		FlushInterval: -1, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}

// Serve has a handler stand in for the engine, and returns its DOCKER_HOST. Only its own user can reach it.
func (e Engine) Serve(handler http.Handler) (host string) {
	e.t.Helper()
	dir, err := os.MkdirTemp("", "torpor-engine-") // A test's own directory may have too long a path for a socket.
	e.check(err)
	socket := filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(e.t.Context(), "unix", socket)
	e.check(err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	e.t.Cleanup(func() {
		server.Close()
		e.check(os.RemoveAll(dir))
	})
	return "unix://" + socket
}

// Image says what to make an image of.
type Image struct {
	Programs []string // each with its libraries
	Trees    []string // files or directories, as they are
	Changes  []string // lines of a Dockerfile, such as `EXPOSE 80`
}

// Make returns the name of a new image, which is removed when the test ends.
func (e Engine) Make(image Image) string {
	e.t.Helper()
	tag := "torpor-test.invalid/image:" + name.NewID().String()
	e.check(Import(e.t.Context(), e.Client, tag, image))
	e.t.Cleanup(func() {
		e.dropCacheOfImage(func() {
			_, _ = e.ImageRemove(context.Background(), tag, client.ImageRemoveOptions{Force: true, PruneChildren: true})
		})
	})
	return tag
}

// Import makes an image under a tag.
func Import(ctx context.Context, engine *client.Client, tag string, image Image) error {
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go func() { w.CloseWithError(image.pack(ctx, w)) }()
	result, err := engine.ImageImport(ctx, client.ImageImportSource{Source: r, SourceName: "-"}, tag, client.ImageImportOptions{Changes: image.Changes})
	if err != nil {
		return err
	}
	said, err := io.ReadAll(result)
	if strings.Contains(string(said), `"error`) {
		err = fmt.Errorf("import an image: %s", said)
	}
	return errors.Join(err, result.Close())
}

var library = regexp.MustCompile(`(/\S+) \(0x`)

func (image Image) pack(ctx context.Context, w io.Writer) error {
	paths := append(append([]string(nil), image.Trees...), image.Programs...)
	for _, program := range image.Programs {
		linked, _ := exec.CommandContext(ctx, "ldd", program).Output() // It fails for one that is static.
		for _, match := range library.FindAllStringSubmatch(string(linked), -1) {
			paths = append(paths, match[1])
		}
	}
	archive, seen := tar.NewWriter(w), make(map[string]bool)
	err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777})
	for _, top := range paths {
		err = errors.Join(err, filepath.WalkDir(top, func(path string, _ fs.DirEntry, err error) error {
			if info, missing := os.Stat(path); err != nil || missing != nil || info.IsDir() || seen[path] {
				return err
			}
			seen[path] = true
			content, err := os.ReadFile(path)
			if err == nil {
				err = archive.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))})
			}
			if err == nil {
				_, err = archive.Write(content)
			}
			return err
		}))
	}
	return errors.Join(err, archive.Close())
}

// Postgres returns an image of this machine's PostgreSQL, which trusts the user
// postgres from anywhere, or skips the test. Its data is a volume.
func Postgres(t testing.TB) Image {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	require.Part(t, len(servers) > 0, "PostgreSQL")
	bin := filepath.Dir(servers[0])
	lib, share := filepath.Join(bin, "../lib"), "/usr/share/postgresql/"+filepath.Base(filepath.Dir(bin))
	const start = `[ -e $PGDATA/PG_VERSION ] || { initdb -N -U postgres -A trust --no-locale && echo 'host all all all trust' >> $PGDATA/pg_hba.conf; }; ` +
		`exec postgres -h 0.0.0.0 -k /tmp -c fsync=off`
	return Image{
		Programs: []string{"/bin/sh", bin + "/postgres", bin + "/initdb", bin + "/pg_isready", bin + "/psql", lib + "/plpgsql.so", lib + "/dict_snowball.so"},
		Trees:    []string{"/etc/passwd", share, "/usr/share/zoneinfo/UTC"},
		Changes: []string{
			"ENV PATH=" + bin + ":/bin PGDATA=/var/lib/pg/data", "USER nobody", "EXPOSE 5432", "VOLUME /var/lib/pg",
			fmt.Sprintf(`CMD ["/bin/sh", "-c", %q]`, start),
		},
	}
}

// Containers returns the containers, running or not, of the node with the given ID.
func (e Engine) Containers(node string) (own []container.Summary) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	all, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", docker.OwnerLabel)})
	e.check(err)
	for _, c := range all.Items {
		if strings.HasPrefix(c.Labels[docker.OwnerLabel], node+"-") {
			own = append(own, c)
		}
	}
	return own
}

// Clear removes everything that the node with the given ID has created in the engine.
func (e Engine) Clear(node string) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	for _, c := range e.Containers(node) {
		_, err := e.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		e.check(err)
	}
	networks, err := e.NetworkList(ctx, client.NetworkListOptions{Filters: client.Filters{}.Add("name", "torpor-"+node+"-")})
	e.check(err)
	for _, network := range networks.Items {
		_, err := e.NetworkRemove(ctx, network.ID, client.NetworkRemoveOptions{})
		e.check(err)
	}
	e.dropCacheOfImage(func() {
		for _, tag := range e.Tags(node) {
			_, err := e.ImageRemove(ctx, tag, client.ImageRemoveOptions{Force: true, PruneChildren: true})
			e.check(err)
		}
	})
	e.dropCacheNaming(node)
}

// Tags returns the image tags of the node with the given ID.
func (e Engine) Tags(node string) (tags []string) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	images, err := e.ImageList(ctx, client.ImageListOptions{})
	e.check(err)
	for _, image := range images.Items {
		for _, tag := range image.RepoTags {
			if strings.HasPrefix(tag, "torpor.invalid/"+node+"-") {
				tags = append(tags, tag)
			}
		}
	}
	return tags
}
