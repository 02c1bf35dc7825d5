package secrets

import (
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// ForBuild returns the values of a release's build_secrets, by id. Staged secrets count, because they take
// effect with the release. A preview's build gets only the previews' secrets.
func (c *Controller) ForBuild(release *catalog.Release) (map[string][]byte, error) {
	if len(release.Manifest.BuildSecrets) == 0 {
		return nil, nil
	}
	all, err := c.cfg.Keys.Unseal(c.cfg.Catalog.Secrets(ScopeOf(release)).Next())
	if err != nil {
		return nil, err
	}
	whose, flag := string(release.App), ""
	if release.Preview != "" {
		whose, flag = "the previews of "+whose, " --previews"
	}
	values := make(map[string][]byte)
	for _, item := range release.Manifest.BuildSecrets {
		secret := manifest.ParseBuildSecret(item)
		value, isSet := all[secret.Variable]
		if !isSet {
			return nil, fault.Invalid.Errorf("build_secrets names %s, which is not a secret of %s: set it with `torpor env set %s%s %[1]s=VALUE`",
				secret.Variable, whose, release.App, flag)
		}
		values[secret.ID] = []byte(value)
	}
	return values, nil
}
