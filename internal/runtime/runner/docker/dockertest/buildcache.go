package dockertest

import (
	"context"
	"slices"
	"strings"

	control "github.com/moby/buildkit/api/services/control"
	buildkit "github.com/moby/buildkit/client"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
)

// BuildKit's cache has no labels, and the engine may have builds that are not a test's. So
// a test finds its own records in two ways: by the image that they are built on, and by their descriptions.

// buildCache is the engine's build cache, for the length of one cleanup.
type buildCache struct {
	Engine
	client *buildkit.Client
}

func (e Engine) withBuildCache(use func(context.Context, buildCache)) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	client, err := docker.DialBuildKit(ctx, e.Client)
	e.check(err)
	use(ctx, buildCache{Engine: e, client: client})
	e.check(client.Close())
}

func (c buildCache) records(ctx context.Context) []*control.UsageRecord {
	c.t.Helper()
	usage, err := c.client.ControlClient().DiskUsage(ctx, new(control.DiskUsageRequest))
	c.check(err)
	for _, record := range usage.Record {
		if parent := record.Parent; parent != "" { //nolint:staticcheck // Older engines set only this field.
			record.Parents = append(record.Parents, parent)
		}
	}
	return usage.Record
}

// drop deletes the chosen records, and all that are built on them.
func (c buildCache) drop(ctx context.Context, records []*control.UsageRecord, isChosen func(*control.UsageRecord) bool) {
	c.t.Helper()
	var filters []string
	for _, record := range records {
		if isChosen(record) {
			c.drop(ctx, records, func(child *control.UsageRecord) bool { return slices.Contains(child.Parents, record.ID) })
			filters = append(filters, "id=="+record.ID)
		}
	}
	if len(filters) > 0 {
		c.check(c.client.Prune(ctx, nil, buildkit.WithFilter(filters), buildkit.PruneAll))
	}
}

// dropCacheOfImage calls remove, which must remove only a test's images, and then deletes what was built on
// them. Their first layer is one that an image has before the call, and none has afterwards.
func (e Engine) dropCacheOfImage(remove func()) {
	e.t.Helper()
	e.withBuildCache(func(ctx context.Context, c buildCache) {
		wasInImage := make(map[string]bool)
		for _, record := range c.records(ctx) {
			wasInImage[record.ID] = record.Shared && len(record.Parents) == 0
		}
		remove()
		c.drop(ctx, c.records(ctx), func(record *control.UsageRecord) bool { return wasInImage[record.ID] && !record.Shared })
	})
}

// dropCacheNaming deletes the records that have a node's ID in their description. Those are the copies of the node's build
// contexts, and the cache mounts of any RUN that has the ID in its command, as a test's must.
func (e Engine) dropCacheNaming(node string) {
	e.t.Helper()
	e.withBuildCache(func(ctx context.Context, c buildCache) {
		c.drop(ctx, c.records(ctx), func(record *control.UsageRecord) bool {
			return node != "" && strings.Contains(record.Description, node)
		})
	})
}
