package deploy

import (
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
)

// checkInstanceHost refuses a manifest that changes instance_host if the grant is limited to
// previews. Otherwise such a caller could choose any host for a preview.
func (c *Controller) checkInstanceHost(grant token.Grant, m *manifest.Manifest) error {
	if !grant.Previews || m.InstanceHost == manifest.Default().InstanceHost {
		return nil
	}
	for channel := range c.cfg.Catalog.Channels(m.Name) {
		if r := c.cfg.Catalog.Installed(m.Name, channel); r != nil && r.Preview == "" && r.Manifest.InstanceHost == m.InstanceHost {
			return nil
		}
	}
	return fault.Forbidden.Errorf("this token is limited to previews, so it cannot change instance_host: deploy that change to %s first", m.Name)
}

// checkNeedsAreGranted refuses a manifest that adds a dependency on an app which the grant does not cover.
func (c *Controller) checkNeedsAreGranted(grant token.Grant, m *manifest.Manifest) error {
	for _, mount := range m.Mounts { // To connect to an app is not to have its files.
		if mount.App != "" && !grant.Covers(mount.App, true) && !c.hasMount(m.Name, mount) {
			return fault.Forbidden.Errorf("%s would mount data of %s, which this token does not cover: deploy that change once with one that covers both", m.Name, mount.App)
		}
	}
	allowed := c.cfg.Lookup.NeedsOf(m.Name, (*manifest.Manifest).Used)
	for _, need := range m.Used() {
		same := func(old manifest.Need) bool { return old.App == need.App && old.Shared == need.Shared }
		if !grant.Covers(need.App, !need.Shared) && !slices.ContainsFunc(allowed, same) {
			return fault.Forbidden.Errorf("%s would need %s, which this token does not cover: deploy that change once with one that covers both", m.Name, need.App)
		}
	}
	return nil
}

// hasMount reports whether the release of one of an app's channels has a mount already.
func (c *Controller) hasMount(app name.App, mount manifest.Mount) bool {
	for channel := range c.cfg.Catalog.Channels(app) {
		if r := c.cfg.Catalog.Installed(app, channel); r != nil && slices.Contains(r.Manifest.Mounts, mount) {
			return true
		}
	}
	return false
}
