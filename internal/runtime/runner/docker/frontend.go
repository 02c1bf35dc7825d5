package docker

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/moby/buildkit/client/llb"
	"github.com/moby/buildkit/exporter/containerimage/exptypes"
	"github.com/moby/buildkit/frontend/dockerfile/dockerfile2llb"
	"github.com/moby/buildkit/frontend/dockerui"
	gateway "github.com/moby/buildkit/frontend/gateway/client"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// frontend turns a Dockerfile into the graph of steps that BuildKit runs. It uses Docker's own converter, but
// in this process. So the syntax does not depend on the engine's age, and no frontend image is pulled.
type frontend struct {
	dockerfile dockerfile
	manifest   *manifest.Manifest
	excluded   []string // patterns of the files that the build may not read
	scope      string   // see [Runner.cacheScope]; it also names the context
}

// build implements [gateway.BuildFunc].
func (f frontend) build(ctx context.Context, engine gateway.Client) (*gateway.Result, error) {
	plan, err := f.plan(ctx, engine.BuildOpts(), engine)
	if err != nil {
		return nil, blame(f.dockerfile.path, err)
	}
	steps, err := plan.State.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	result, err := engine.Solve(ctx, gateway.SolveRequest{Definition: steps.ToPB()})
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(plan.Image)
	result.AddMeta(exptypes.ExporterImageConfigKey, config)
	return result, err
}

// plan converts the Dockerfile. images looks up the configuration of each image that it names.
func (f frontend) plan(ctx context.Context, engine gateway.BuildOpts, images llb.ImageMetaResolver) (*dockerfile2llb.Result, error) {
	if err := checkEngineCan(engine.LLBCaps, f.dockerfile.stages); err != nil {
		return nil, err
	}
	config := dockerui.Config{
		Target: f.manifest.BuildTarget, BuildArgs: make(map[string]string), CacheIDNamespace: f.scope,
		// BuildKit reuses a RUN step's layer whatever its secrets and cache mounts held, but not if its host name
		// differs. Without this, production could get a layer that a preview made, or the reverse.
		Hostname: f.scope,
	}
	for _, assignment := range f.manifest.BuildArgs {
		key, value, _ := strings.Cut(assignment, "=")
		config.BuildArgs[key] = value
	}
	if len(engine.Workers) > 0 && len(engine.Workers[0].Platforms) > 0 { // The first is the engine's native platform.
		config.BuildPlatforms = engine.Workers[0].Platforms[:1]
	}
	files := llb.Local(f.scope, llb.SessionID(engine.SessionID), llb.ExcludePatterns(f.excluded), dockerui.WithInternalName("load the context"))
	return dockerfile2llb.Dockerfile2LLB(ctx, f.dockerfile.text, dockerfile2llb.ConvertOpt{
		Config: config, MainContext: &files, MetaResolver: images, LLBCaps: &engine.LLBCaps,
	})
}
