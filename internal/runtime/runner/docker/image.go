package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/moby/moby/api/pkg/authconfig"
	imagetypes "github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

var errImageGone = fault.Conflict.Errorf("the release's image is no longer in the Docker engine: deploy it again")

// tagOf returns the tag that keeps a release's image in the engine.
func (r *Runner) tagOf(release *catalog.Release) string {
	return fmt.Sprintf("%s%s:%s", r.repository(), release.App, release.ID)
}

// repository returns the prefix of all of the node's tags.
func (r *Runner) repository() string { return "torpor.invalid/" + r.owner + "/" }

// MakeImage pulls or builds a release's image, from its files in dir, and returns
// its id. The engine keeps it until [Runner.RemoveImage]. secrets has what a build may mount, by id.
func (r *Runner) MakeImage(ctx context.Context, release *catalog.Release, dir string, secrets map[string][]byte,
	say func([]string),
) (id string, _ manifest.ImageFacts, err error) {
	asking, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	if _, err := r.engine.Ping(asking, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		return "", manifest.ImageFacts{}, r.explain(err)
	}
	m, tag := release.Manifest, r.tagOf(release)
	if m.Dockerfile != "" {
		err = r.build(ctx, release, dir, secrets, say)
	} else if err = r.fetchImage(ctx, m.Image, say); err == nil {
		_, err = r.engine.ImageTag(ctx, client.ImageTagOptions{Source: m.Image, Target: tag})
	}
	if err != nil {
		return "", manifest.ImageFacts{}, r.explain(err)
	}
	image, err := r.engine.ImageInspect(ctx, tag)
	return image.ID, factsOf(image), r.explain(err)
}

func factsOf(image client.ImageInspectResult) (facts manifest.ImageFacts) {
	if image.Config == nil {
		return facts
	}
	for exposed := range image.Config.ExposedPorts {
		if port, err := strconv.Atoi(strings.TrimSuffix(exposed, "/tcp")); err == nil {
			facts.Ports = append(facts.Ports, port)
		}
	}
	slices.Sort(facts.Ports)
	facts.Env = make(manifest.Env)
	for _, variable := range image.Config.Env {
		key, value, _ := strings.Cut(variable, "=")
		facts.Env[key] = value
	}
	facts.Volumes, facts.StopSignal = slices.Sorted(maps.Keys(image.Config.Volumes)), image.Config.StopSignal
	if check := image.Config.Healthcheck; check != nil {
		facts.HealthCheck = manifest.HealthCommand(check.Test)
	}
	return facts
}

// fetchImage pulls an image if the engine lacks it, or if it came from a
// registry and so may have changed there.
func (r *Runner) fetchImage(ctx context.Context, image string, say func([]string)) error {
	ref, invalid := reference.ParseNormalizedNamed(image)
	local, missing := r.engine.ImageInspect(ctx, image)
	switch {
	case invalid != nil && missing != nil:
		return fault.Invalid.Errorf(`image is %.200q: write a name such as "postgres:17" (%w)`, image, invalid)
	case missing != nil && !errdefs.IsNotFound(missing):
		return missing
	case missing == nil && (invalid != nil || strings.Contains(image, "@")):
		return nil
	case missing == nil && !r.isFromRegistry(ctx, ref, local):
		say([]string{fmt.Sprintf("using the image %s that is here, as it is not known to have come from its registry", image)})
		return nil
	}
	switch err := r.pull(ctx, ref, say); {
	case err == nil:
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case missing == nil:
		say([]string{fmt.Sprintf("using the copy of %s that is here, as it could not be pulled: %v", image, err)})
	default:
		return fault.Failed.Errorf("the image %s is not here and could not be pulled: %w; "+
			"check its name, or `docker login %s` as the node's user", image, err, reference.Domain(ref))
	}
	return nil
}

// isFromRegistry reports whether a local image is known to its registry. If so,
// a pull cannot replace a local build.
func (r *Runner) isFromRegistry(ctx context.Context, ref reference.Named, local client.ImageInspectResult) bool {
	at := slices.IndexFunc(local.RepoDigests, func(d string) bool { return strings.HasPrefix(d, reference.FamiliarName(ref)+"@") })
	switch {
	case at < 0:
		return false
	case local.Descriptor == nil: // The classic store gives an image a digest only when it is pulled or pushed.
		return true
	case local.Identity != nil && slices.Contains(local.Identity.Pull, imagetypes.PullIdentity{Repository: ref.Name()}):
		return true
	}
	// In containerd's store every image has a digest, so ask the registry whether it knows this digest.
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	login, err := encodedLogin(ctx, ref)
	if err == nil {
		_, err = r.engine.DistributionInspect(ctx, local.RepoDigests[at], client.DistributionInspectOptions{EncodedRegistryAuth: login})
	}
	return err == nil
}

func encodedLogin(ctx context.Context, ref reference.Named) (string, error) {
	config, err := readUserConfig()
	if err != nil {
		return "", err
	}
	login, err := config.login(ctx, reference.Domain(ref))
	if err != nil {
		return "", err
	}
	return authconfig.Encode(login)
}

func (r *Runner) pull(ctx context.Context, ref reference.Named, say func([]string)) error {
	encoded, err := encodedLogin(ctx, ref)
	if err != nil {
		return err
	}
	progress, err := r.engine.ImagePull(ctx, reference.TagNameOnly(ref).String(), client.ImagePullOptions{RegistryAuth: encoded})
	if err != nil {
		return err
	}
	return relay(progress, say)
}

// relay passes on the engine's messages about a pull, without the progress bars.
func relay(messages io.ReadCloser, say func([]string)) error {
	defer func() { _ = messages.Close() }()
	for dec := json.NewDecoder(messages); ; {
		var m jsonstream.Message
		switch err := dec.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.Error != nil:
			return errors.New(m.Error.Message)
		case m.Progress != nil && m.Progress.Current > 0:
		case m.Status != "":
			say([]string{strings.TrimPrefix(m.ID+": "+m.Status, ": ")})
		case strings.TrimSpace(m.Stream) != "":
			say(strings.Split(strings.Trim(m.Stream, "\n"), "\n"))
		}
	}
}

// CheckImage refuses a release whose image the engine no longer has.
func (r *Runner) CheckImage(ctx context.Context, release *catalog.Release) error {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	_, err := r.engine.ImageInspect(ctx, release.Image)
	if errdefs.IsNotFound(err) {
		return errImageGone
	}
	return r.explain(err)
}

// ImageNamed returns the id of the engine's image of that name. It returns "" if there is none, or the engine does not say.
func (r *Runner) ImageNamed(ctx context.Context, name string) (id string) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	image, _ := r.engine.ImageInspect(ctx, name)
	return image.ID
}

// RemoveImage removes a release's tag. The engine then removes the image, unless it has another tag.
func (r *Runner) RemoveImage(release *catalog.Release) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*quickCall)
	defer cancel()
	_, err := r.engine.ImageRemove(ctx, r.tagOf(release), client.ImageRemoveOptions{Force: true, PruneChildren: true})
	if errdefs.IsNotFound(err) {
		return nil
	}
	return r.explain(err)
}
