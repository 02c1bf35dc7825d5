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
	"github.com/moby/buildkit/frontend/dockerfile/builder"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/solver/errdefs"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/moby/client"
	"github.com/tonistiigi/fsutil"
	fstypes "github.com/tonistiigi/fsutil/types"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// With the cache scope in front, these name the engine's copies of a build's files.
const (
	contextSuffix    = "-context"
	dockerfileSuffix = "-dockerfile"
)

// build has the engine's BuildKit make a release's image from the files in dir.
func (r *Runner) build(ctx context.Context, release *catalog.Release, dir string, secrets map[string][]byte, say func([]string)) error {
	m := release.Manifest
	stages, err := readDockerfile(dir, m.Dockerfile.Path())
	if err != nil {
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
	frontend := func(ctx context.Context, engine gateway.Client) (*gateway.Result, error) {
		if err := checkEngineCan(engine.BuildOpts().LLBCaps, stages); err != nil {
			return nil, blame(m.Dockerfile.Path(), err)
		}
		return builder.Build(ctx, engine)
	}
	scope := r.cacheScope(release)
	err = r.solve(ctx, frontend, buildkit.SolveOpt{
		Exports:       []buildkit.ExportEntry{{Type: "moby", Attrs: map[string]string{"name": r.tagOf(release)}}},
		LocalMounts:   map[string]fsutil.FS{scope + contextSuffix: files, scope + dockerfileSuffix: files},
		SharedKey:     scope,
		FrontendAttrs: frontendOptions(m, scope),
		Session:       []session.Attachable{secretsprovider.FromMap(secrets), &loginServer{config: config}},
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

func (r *Runner) solve(ctx context.Context, frontend gateway.BuildFunc, options buildkit.SolveOpt, say func([]string)) error {
	engine, err := DialBuildKit(ctx, r.engine)
	if err != nil {
		return err
	}
	defer func() { _ = engine.Close() }()
	statuses := make(chan *buildkit.SolveStatus) // Build closes it.
	var printer sync.WaitGroup
	printer.Go(func() { printBuild(statuses, say) })
	defer printer.Wait()
	_, err = engine.Build(ctx, options, "torpor", frontend, statuses)
	return err
}

// cacheScope names the group of builds that share a cache: those of one app on this node, or
// those of its previews. The name is also a valid host name.
func (r *Runner) cacheScope(release *catalog.Release) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%t", release.App, release.Preview != ""))
	return fmt.Sprintf("torpor-%s-%x", r.owner, sum[:12])
}

// frontendOptions returns the options of BuildKit's Dockerfile frontend. The frontend runs in this
// process, so the syntax does not depend on the engine's age, and no frontend image is pulled.
func frontendOptions(m *manifest.Manifest, scope string) map[string]string {
	const arg = "build-arg:"
	options := map[string]string{
		"filename": m.Dockerfile.Path(), "target": m.BuildTarget, "contextkey": scope + contextSuffix, "dockerfilekey": scope + dockerfileSuffix,
	}
	for _, assignment := range m.BuildArgs {
		key, value, _ := strings.Cut(assignment, "=")
		options[arg+key] = value
	}
	// The remaining options come last, so that no argument can replace them.

	// This tells the frontend that it has been chosen already, so it does not hand over to the image in "# syntax".
	options["cmdline"] = "docker/dockerfile"
	options[arg+"BUILDKIT_CACHE_MOUNT_NS"] = scope
	// BuildKit reuses a RUN step's layer whatever its secrets and cache mounts held, but not if its host name
	// differs. Without this, production could get a layer that a preview made, or the reverse.
	options[arg+"BUILDKIT_SANDBOX_HOSTNAME"] = scope
	return options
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

// explainBuild removes the names of BuildKit's own layers from an error, and adds the Dockerfile's line if that is known.
func explainBuild(err error) error {
	text := err.Error()
	for _, noise := range []string{"failed to run Build function: ", "failed to solve: ", "rpc error: code = Unknown desc = "} {
		text = strings.ReplaceAll(text, noise, "")
	}
	if strings.Contains(text, string(pb.CapExecSecretEnv)) {
		text = "the Docker engine is too old to mount a secret with env=: upgrade it, or read the secret from /run/secrets/ID"
	}
	for _, source := range errdefs.Sources(err) {
		if len(source.Ranges) > 0 {
			return fmt.Errorf("%s, line %d: %s", source.GetInfo().GetFilename(), source.Ranges[0].GetStart().GetLine(), text)
		}
	}
	return errors.New(text)
}
