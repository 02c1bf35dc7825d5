package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	buildkit "github.com/moby/buildkit/client"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/moby/client"
	"github.com/tonistiigi/fsutil"
	fstypes "github.com/tonistiigi/fsutil/types"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// build has the engine's BuildKit make a release's image from the files in dir.
func (r *Runner) build(ctx context.Context, release *catalog.Release, dir string, secrets map[string][]byte, say func([]string)) (err error) {
	f := frontend{manifest: release.Manifest, scope: r.cacheScope(release)}
	if f.dockerfile, err = readDockerfile(dir, f.manifest.Dockerfile.Path()); err != nil {
		return err
	}
	if f.excluded, err = bundle.OutsideContext(dir, f.dockerfile.path); err != nil {
		return err
	}
	files, err := contextFiles(dir)
	if err != nil {
		return err
	}
	config, err := readUserConfig()
	if err != nil {
		return err
	}
	err = r.solve(ctx, f.build, buildkit.SolveOpt{
		Exports:     []buildkit.ExportEntry{{Type: "moby", Attrs: map[string]string{"name": r.tagOf(release)}}},
		LocalMounts: map[string]fsutil.FS{f.scope: files},
		SharedKey:   f.scope,
		Session:     []session.Attachable{secretsprovider.FromMap(secrets), &loginServer{config: config}},
	}, say)
	if err != nil {
		return fault.Failed.Errorf("the build failed: %w", cmp.Or(context.Cause(ctx), explainBuild(err)))
	}
	return nil
}

// DialBuildKit returns a client of the BuildKit inside an engine.
func DialBuildKit(ctx context.Context, engine *client.Client) (*buildkit.Client, error) {
	return buildkit.New(ctx, "",
		buildkit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return engine.DialHijack(ctx, "/grpc", "h2c", nil)
		}),
		buildkit.WithSessionDialer(func(ctx context.Context, protocol string, header map[string][]string) (net.Conn, error) {
			return engine.DialHijack(ctx, "/session", protocol, header)
		}))
}

func (r *Runner) solve(ctx context.Context, build gateway.BuildFunc, options buildkit.SolveOpt, say func([]string)) error {
	engine, err := DialBuildKit(ctx, r.engine)
	if err != nil {
		return err
	}
	defer func() { _ = engine.Close() }()
	statuses := make(chan *buildkit.SolveStatus) // Build closes it.
	var printer sync.WaitGroup
	printer.Go(func() { printBuild(statuses, say) })
	defer printer.Wait()
	_, err = engine.Build(ctx, options, "torpor", build, statuses)
	return err
}

// cacheScope names the group of builds that share a cache: those of one app on this node, or
// those of its previews. The name is also a valid host name.
func (r *Runner) cacheScope(release *catalog.Release) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%t", release.App, release.Preview != ""))
	return fmt.Sprintf("torpor-%s-%x", r.owner, sum[:12])
}

// contextFiles returns the files in dir for BuildKit to read.
//
// BuildKit keeps the scope's last context, and skips a file whose size and time are unchanged. An upload's times
// are whole seconds, so that could miss an edit. Each build therefore adds a fraction of a second of its own.
// Layers are cached by content, and so are still reused.
func contextFiles(dir string) (fsutil.FS, error) {
	files, err := fsutil.NewFS(dir)
	if err != nil {
		return nil, err
	}
	fraction := rand.N(time.Second)
	return fsutil.NewFilterFS(files, &fsutil.FilterOpt{Map: func(_ string, stat *fstypes.Stat) fsutil.MapResult {
		stat.ModTime = time.Unix(0, stat.ModTime).Truncate(time.Second).Add(fraction).UnixNano()
		return fsutil.MapResultKeep
	}})
}

// explainBuild removes from an error the words that only say how it travelled.
func explainBuild(err error) error {
	text := err.Error()
	if strings.Contains(text, string(pb.CapExecSecretEnv)) {
		return errors.New("the Docker engine is too old to mount a secret with env=: upgrade it, or read the secret from /run/secrets/ID")
	}
	for _, noise := range []string{"failed to run Build function: ", "failed to solve: ", "rpc error: code = Unknown desc = "} {
		text = strings.ReplaceAll(text, noise, "")
	}
	return errors.New(text)
}
