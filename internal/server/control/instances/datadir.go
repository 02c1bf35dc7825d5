package instances

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// CheckDataDirKept refuses a release that would lose sight of data: the release gets no DATA_DIR, and one of
// the instances has files there. It reads the disk, so call it outside a catalog update.
func (c *Controller) CheckDataDirKept(release *catalog.Release, instances []*catalog.Instance) error {
	if release == nil || !release.NoDataDir {
		return nil
	}
	for _, i := range instances {
		r, exists := c.cfg.Catalog.Resolve(i.Name)
		if !exists || !wasToldOfData(r.Release.Manifest) {
			continue
		}
		// Data that is parked or on another node cannot be looked at, so assume that there is some.
		has, present := c.cfg.Workspace.HasUnmountedFiles(r)
		unseen := !c.cfg.Lookup.Owns(i) || !present && r.Release.Manifest.Data.ParkAfter != manifest.Never
		if (has || unseen) && !c.cfg.Secrets.Has(r, manifest.DataVariable) {
			return errHiddenData(i.Name, has)
		}
	}
	return nil
}

// wasToldOfData reports whether a release's DATA_DIR is the top of its data directory.
func wasToldOfData(m *manifest.Manifest) bool {
	covered := slices.ContainsFunc(m.Mounts, func(mount manifest.Mount) bool { return mount.Target == manifest.ContainerData })
	return !covered && (m.ForcesPlainEnv() || m.Env[manifest.DataVariable] == manifest.ContainerData)
}

func errHiddenData(instance name.Instance, seen bool) error {
	has := "has"
	if !seen {
		has = "may have"
	}
	return fault.Conflict.Errorf("%s %s data in /data, which it finds by DATA_DIR, and this release would not be given that; nothing was changed. "+
		"To go on using the data, add this line to torpor.toml, above any [table]:\n  env.DATA_DIR = \"/data\"\n"+
		"or `DATA_DIR: /data` to a Compose service's environment. To leave it unused, set DATA_DIR to where the app should look instead", instance, has)
}
