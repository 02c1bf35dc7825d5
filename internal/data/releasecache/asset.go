package releasecache

import (
	"context"
	"io"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// kind is one of the things that a release is made of. Its values are part of the bucket's keys.
type kind string

const (
	files kind = "files"
	image kind = "image"
)

// asset is a release's files, or its image.
type asset struct {
	app     name.App
	release name.ID
	kind    kind
}

func (k kind) of(r *catalog.Release) asset { return asset{app: r.App, release: r.ID, kind: k} }

func kindsOf(r *catalog.Release) []kind {
	if r.Image == "" {
		return []kind{files}
	}
	return []kind{files, image}
}

// has reports whether this node has a release's asset of the given kind.
func (c *Cache) has(ctx context.Context, r *catalog.Release, k kind) (bool, error) {
	if k == image {
		return c.cfg.Images.KeepImage(ctx, r)
	}
	return c.cfg.Workspace.HasRelease(r)
}

func (c *Cache) send(ctx context.Context, r *catalog.Release, k kind, to io.Writer) error {
	if k == image {
		return c.cfg.Images.SendImage(ctx, r, to)
	}
	return c.cfg.Workspace.SendRelease(ctx, r, to)
}

func (c *Cache) receive(ctx context.Context, r *catalog.Release, k kind, from io.Reader) error {
	if k == image {
		return c.cfg.Images.ReceiveImage(ctx, r, from)
	}
	return c.cfg.Workspace.ReceiveRelease(ctx, r, from)
}
