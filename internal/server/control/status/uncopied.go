package status

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// uncopiedOf lists what an instance can write to, directly or through its dependencies, that has no copy off
// the node. With look it reads the data directories. Otherwise it relies on what was last seen in them.
func (c *Controller) uncopiedOf(r catalog.Resolved, look bool) []types.Uncopied {
	all, seen := []types.Uncopied{}, map[name.Instance]bool{r.Name: true}
	kind := types.UncopiedInstance
	for todo := []catalog.Resolved{r}; len(todo) > 0; todo, kind = todo[1:], types.UncopiedDependency {
		each := todo[0]
		if look {
			c.cfg.Data.LookForData(each.Instance)
		}
		if reason := c.whyUncopied(each); reason != "" {
			all = append(all, types.Uncopied{Kind: kind, Name: string(each.Name), Reason: reason})
		}
		for _, mount := range each.Release.Manifest.Mounts {
			if mount.WritesOutside() {
				all = append(all, types.Uncopied{Kind: types.UncopiedMount, Name: mount.Source, Reason: "torpor does not copy mounts"})
			}
		}
		for _, need := range slices.Concat(each.Release.Manifest.Needs, each.Release.Manifest.Lenders()) {
			if needed, exists := c.cfg.Catalog.Resolve(need.For(each.Name)); exists && !seen[needed.Name] {
				seen[needed.Name] = true
				todo = append(todo, needed)
			}
		}
	}
	return all
}

// whyUncopied says why an instance's data has no copy off the node. It returns
// "" if there is a copy, or if the instance has no files.
func (c *Controller) whyUncopied(r catalog.Resolved) string {
	switch status := c.cfg.Data.Status(r.ID); {
	case !status.Parked && !c.cfg.Data.HasData(r.ID):
	case !status.Parked && !r.Release.Manifest.Data.Replicate:
		return "data.replicate is not set"
	case c.cfg.Data.IsBucketOnNode():
		return "the bucket is on the node's own disk"
	case !status.Current && status.CopiedAt.IsZero() && status.SafeAt.IsZero():
		return "the bucket has no copy of it yet"
	case status.Err != nil:
		return "its copy is behind or damaged"
	}
	return ""
}
