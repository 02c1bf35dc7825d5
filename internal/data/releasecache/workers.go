package releasecache

import (
	"context"
	"regexp"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Object names one of the objects that the bucket has of a release.
type Object struct {
	App     name.App `json:"app"`
	Release name.ID  `json:"release"`
	Kind    kind     `json:"kind"`
	Name    string   `json:"name"`
}

var objectName = regexp.MustCompile(`^(` + indexName + `|\w+\.\d+)$`)

func (c *Cache) isWorker() bool { return c.cfg.Ask != nil }

// MayFetch reports whether this node can get a release. A worker gets only those that its instances could run.
func (c *Cache) MayFetch(r *catalog.Release) bool {
	return c == nil || !c.isWorker() || c.cfg.Catalog.MayRun(c.cfg.Node, r)
}

// Read returns an object's content for a worker, if one of that worker's instances could run the release.
func (c *Cache) Read(ctx context.Context, worker name.ID, o Object) ([]byte, error) {
	releases := c.cfg.Catalog.Releases(o.App)
	at := slices.IndexFunc(releases, func(r *catalog.Release) bool { return r.ID == o.Release })
	switch {
	case at < 0 || !c.cfg.Catalog.MayRun(worker, releases[at]):
		return nil, fault.Forbidden.Errorf("a worker gets only the releases that its own instances could run")
	case o.Kind != files && o.Kind != image || !objectName.MatchString(o.Name):
		return nil, fault.Invalid.Errorf("a release has no object %.40q of the kind %.40q", o.Name, o.Kind)
	}
	return c.remote.get(ctx, o.Kind.of(releases[at]), o.Name)
}
