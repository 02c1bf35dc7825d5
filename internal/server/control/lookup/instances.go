package lookup

import (
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Exists returns nil if the instance exists, and otherwise the error to show the user.
func (f *Finder) Exists(n name.Instance) error {
	_, err := f.Resolve(n)
	return err
}

// MayBePreview reports whether an instance is a preview, or could be made as one.
func (f *Finder) MayBePreview(n name.Instance) bool {
	r, exists := f.cfg.Catalog.Resolve(n)
	return exists && r.IsPreview() || !exists && !n.IsDefault()
}

// IsPreviewRelease reports whether a release was built for a preview, and so without the app's secrets.
func (f *Finder) IsPreviewRelease(app name.App, number name.Release) bool {
	release := f.cfg.Catalog.Release(app, number)
	return release != nil && release.Preview != ""
}

// Covers reports whether a grant applies to an instance.
func (f *Finder) Covers(grant token.Grant, n name.Instance) bool {
	r, exists := f.cfg.Catalog.Resolve(n)
	return grant.Covers(n.App(), exists && r.IsPreview())
}

// Channel returns a channel's pointer, or an error for the user if there is no such channel.
func (f *Finder) Channel(app name.App, channel name.Channel) (rollout.Pointer, error) {
	switch p, exists := f.cfg.Catalog.Channels(app)[channel]; {
	case exists:
		return p, nil
	case len(f.cfg.Catalog.Releases(app)) == 0:
		return p, ErrNoApp(app)
	default:
		return p, fault.NotFound.Errorf("%s has no channel %s; `torpor deploy%s` or `torpor promote` makes it", app, channel, ChannelFlag(channel))
	}
}

// ChannelFlag returns what a suggested command needs to name a channel.
func ChannelFlag(channel name.Channel) string {
	if channel == name.Stable || channel == "" {
		return ""
	}
	return " --channel " + string(channel)
}

// Resolve returns an instance, or an error for the user if there is no such instance.
func (f *Finder) Resolve(n name.Instance) (catalog.Resolved, error) {
	r, ok := f.cfg.Catalog.Resolve(n)
	if !ok {
		return r, fault.NotFound.Errorf("there is no instance %s; `torpor ls` lists them", n)
	}
	return r, nil
}

// ErrNoApp returns the error for an app that does not exist.
func ErrNoApp(app name.App) error {
	return fault.NotFound.Errorf("there is no app %s; `torpor deploy` makes one", app)
}

// Followers returns the instances that follow a channel.
func (f *Finder) Followers(app name.App, channel name.Channel) []*catalog.Instance {
	return slices.DeleteFunc(f.cfg.Catalog.Instances(app), func(i *catalog.Instance) bool { return i.Channel != channel })
}

// WrittenOutside returns a mounted path outside the data directory that every
// instance of a release may write to. It returns "" if there is none.
func WrittenOutside(release *catalog.Release) string {
	if release == nil {
		return ""
	}
	for _, mount := range release.Manifest.Mounts {
		if mount.WritesOutside() {
			return mount.Source
		}
	}
	return ""
}

// NeedsOf returns what list finds in the manifest of every release that one of an app's channels points to.
func (f *Finder) NeedsOf(app name.App, list func(*manifest.Manifest) []manifest.Need) (needs []manifest.Need) {
	for channel := range f.cfg.Catalog.Channels(app) {
		if r := f.cfg.Catalog.Installed(app, channel); r != nil {
			needs = append(needs, list(r.Manifest)...)
		}
	}
	return needs
}

// EngineOf is a [manifest.EngineOf].
func (f *Finder) EngineOf(app name.App) manifest.Engine {
	if r, exists := f.cfg.Catalog.Resolve(app.Default()); exists {
		return r.Release.Manifest.Database.Engine
	}
	if r := f.cfg.Catalog.Installed(app, name.Stable); r != nil {
		return r.Manifest.Database.Engine
	}
	return ""
}

// DependentOf returns an instance that cannot do without the named one, or "" if there is none.
func (f *Finder) DependentOf(n name.Instance) name.Instance {
	for _, app := range f.cfg.Catalog.Apps() {
		for _, need := range f.NeedsOf(app, (*manifest.Manifest).Required) {
			namesake := name.Instance(string(app) + strings.TrimPrefix(string(n), string(n.App())))
			switch r, exists := f.cfg.Catalog.Resolve(namesake); {
			case need.App != n.App(), exists && r.MadeFor == n.App(): // What was made for an instance goes with it.
			case need.Shared && n.IsDefault():
				return app.Default()
			case exists && slices.ContainsFunc(r.Release.Manifest.Required(), func(own manifest.Need) bool { return own.For(namesake) == n }):
				return namesake
			}
		}
	}
	return ""
}

// ExpiryOf returns when a preview expires, or nil for an instance that has no channel of its own.
func ExpiryOf(i *catalog.Instance) *time.Time {
	if !i.OwnsChannel() {
		return nil
	}
	return new(time.UnixMilli(i.Expires).UTC())
}

// ErrNoRelease returns the error for a release that does not exist.
func ErrNoRelease(app name.App, number name.Release) error {
	return fault.NotFound.Errorf("%s has no release %s; `torpor releases %[1]s` lists them", app, number)
}
