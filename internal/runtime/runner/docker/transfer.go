package docker

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// KeepImage reports whether the engine has a release's image, which it then keeps until [Runner.RemoveImage].
func (r *Runner) KeepImage(ctx context.Context, release *catalog.Release) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	_, err := r.engine.ImageTag(ctx, client.ImageTagOptions{Source: release.Image, Target: r.tagOf(release)})
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, r.explain(err)
}

// SendImage writes a release's image, with none of its tags, for [Runner.ReceiveImage].
func (r *Runner) SendImage(ctx context.Context, release *catalog.Release, to io.Writer) error {
	saved, err := r.engine.ImageSave(ctx, []string{release.Image})
	if errdefs.IsNotFound(err) {
		return errImageGone
	}
	if err != nil {
		return r.explain(err)
	}
	defer func() { _ = saved.Close() }()
	_, err = io.Copy(to, saved)
	return err
}

// ReceiveImage loads a release's image into the engine, and keeps it there.
func (r *Runner) ReceiveImage(ctx context.Context, release *catalog.Release, from io.Reader) error {
	said, err := r.engine.ImageLoad(ctx, from, client.ImageLoadWithQuiet(true))
	if err == nil {
		err = relay(said, func([]string) {})
	}
	if err != nil {
		return r.explain(err)
	}
	if kept, err := r.KeepImage(ctx, release); kept || err != nil {
		return err
	}
	return fault.Conflict.Errorf("the Docker engine gave it another id than %s: have all nodes' engines use the same image store, containerd's or the classic one", release.Image)
}

// KeptImages returns, by app, the releases whose images the engine keeps for
// this node. It returns none if there is no engine.
func (r *Runner) KeptImages(ctx context.Context) (map[name.App][]name.ID, error) {
	ctx, cancel := context.WithTimeout(ctx, slowCall)
	defer cancel()
	images, err := r.engine.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", r.repository()+"*")})
	if client.IsErrConnectionFailed(err) || errors.Is(err, os.ErrPermission) {
		return nil, nil
	}
	kept := make(map[name.App][]name.ID)
	for _, image := range images.Items {
		for _, tag := range image.RepoTags {
			rest, own := strings.CutPrefix(tag, r.repository())
			app, release, _ := strings.Cut(rest, ":")
			if id, err := name.ParseID(release); own && err == nil {
				kept[name.App(app)] = append(kept[name.App(app)], id)
			}
		}
	}
	return kept, r.explain(err)
}
