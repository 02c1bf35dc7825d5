package secrets

import (
	"fmt"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Has reports whether an instance will have a secret after its next
// deploy. It returns false if the secrets cannot be read.
func (c *Controller) Has(r catalog.Resolved, key string) bool {
	return slices.ContainsFunc([]catalog.Secrets{r.AppSecrets, r.OwnSecrets}, func(s catalog.Secrets) bool {
		secrets, _ := c.cfg.Keys.Unseal(s.Next())
		_, has := secrets[key]
		return has
	})
}

// Unused returns a warning for each secret that a release will not get,
// because a process cannot be given that variable.
func (c *Controller) Unused(release *catalog.Release) (warnings []string) {
	if release.Manifest.IsContainer() {
		return nil
	}
	// If the secrets cannot be read, the launch reports that.
	secrets, _ := c.cfg.Keys.Unseal(c.cfg.Catalog.Secrets(ScopeOf(release)).Next())
	for _, key := range slices.Sorted(maps.Keys(secrets)) {
		if name.CheckProcessVariable(key) != nil {
			warnings = append(warnings, fmt.Sprintf("the secret %s is not used, as only a container can have that: `torpor env unset %s %[1]s` removes it", key, release.App))
		}
	}
	return warnings
}

// ScopeOf returns the scope of the secrets that all of a release's launches have.
func ScopeOf(release *catalog.Release) name.Instance {
	if release.Preview != "" {
		return release.App.Previews()
	}
	return release.App.Default()
}
