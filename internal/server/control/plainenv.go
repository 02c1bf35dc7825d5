package control

import (
	"fmt"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ignoresData reports whether a container would not be told about /data through
// DATA_DIR, and its manifest does not set that variable on purpose.
func ignoresData(m *manifest.Manifest, image manifest.ImageFacts) bool {
	_, chosen := m.Env[manifest.DataVariable]
	told, _ := m.ValueIn(image, manifest.DataVariable)
	return !chosen && told != manifest.ContainerData
}

// checkDataDirKept refuses a release that would lose sight of data: the release gets no DATA_DIR, and one of
// the instances has files there. It reads the disk, so call it outside a catalog update.
func (c *Control) checkDataDirKept(release *catalog.Release, instances []*catalog.Instance) error {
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
		unseen := !c.owns(i) || !present && r.Release.Manifest.Data.ParkAfter != manifest.Never
		if (has || unseen) && !c.hasSecret(r, manifest.DataVariable) {
			return errHiddenData(i.Name, has)
		}
	}
	return nil
}

// isMeantFor reports whether a shipment is for an instance, or could be promoted to it.
func (s Shipment) isMeantFor(i *catalog.Instance) bool {
	if s.Preview != "" {
		return i.Name == s.Preview
	}
	return i.Channel == s.Channel || s.Channel == "" && !i.IsPreview()
}

// wasToldOfData reports whether a release's DATA_DIR is the top of its data directory.
func wasToldOfData(m *manifest.Manifest) bool {
	covered := slices.ContainsFunc(m.Mounts, func(mount manifest.Mount) bool { return mount.Target == manifest.ContainerData })
	return !covered && (m.ForcesPlainEnv() || m.Env[manifest.DataVariable] == manifest.ContainerData)
}

// hasSecret reports whether an instance will have a secret after its next
// deploy. It returns false if the secrets cannot be read.
func (c *Control) hasSecret(r catalog.Resolved, key string) bool {
	return slices.ContainsFunc([]catalog.Secrets{r.AppSecrets, r.OwnSecrets}, func(s catalog.Secrets) bool {
		secrets, _ := c.cfg.Keys.Unseal(s.Next())
		_, has := secrets[key]
		return has
	})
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

// unusedSecrets returns a warning for each secret that a release will not get,
// because torpor sets that variable itself for a process.
func (c *Control) unusedSecrets(release *catalog.Release) (warnings []string) {
	if release.Manifest.IsContainer() {
		return nil
	}
	// If the secrets cannot be read, the launch reports that.
	secrets, _ := c.cfg.Keys.Unseal(c.cfg.Catalog.Secrets(secretsScope(release)).Next())
	for _, key := range slices.Sorted(maps.Keys(secrets)) {
		if name.CheckProcessVariable(key) != nil {
			warnings = append(warnings, fmt.Sprintf("the secret %s is not used, as torpor sets that itself: `torpor env unset %s %[1]s` removes it", key, release.App))
		}
	}
	return warnings
}

// secretsScope returns the scope of the secrets that all of a release's launches have.
func secretsScope(release *catalog.Release) name.Instance {
	if release.Preview != "" {
		return release.App.Previews()
	}
	return release.App.Default()
}
