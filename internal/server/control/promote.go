package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	// maxEarlier is how many of its earlier releases a channel remembers.
	maxEarlier = 20
	// maxRevived is how many instances that were down a rollback or a retry wakes,
	// to show that they work again.
	maxRevived = 16
)

// Promotion asks for a channel to point to a release.
type Promotion struct {
	Release name.Release `json:"release"`
	// Retry lifts the release's halt.
	Retry bool `json:"retry,omitzero"`
	// IfNewest refuses the promotion if another deploy has promoted a later release meanwhile.
	IfNewest bool `json:"if_newest,omitzero"`
	// NoWake leaves the release untried if every instance is asleep.
	NoWake bool `json:"no_wake,omitzero"`
	// ReuseData is as in [InstanceChange]. It applies if the promotion makes the default instance.
	ReuseData bool `json:"reuse_data,omitzero"`
	// Seed names uploaded files with which to fill the data directory of the
	// default instance, or of the preview.
	Seed name.ID `json:"seed,omitzero"`
}

// Promoted is the result of a promotion, a rollback or a retry.
type Promoted struct {
	App       name.App      `json:"app"`
	Channel   name.Channel  `json:"channel"`
	Release   name.Release  `json:"release"`
	At        time.Time     `json:"at"`                // pass this as "since" when asking for progress
	Instances int           `json:"instances"`         // how many instances follow the channel
	Instance  name.Instance `json:"instance,omitzero"` // the first of those instances by name
	URL       *string       `json:"url"`               // that instance's address
	ExpiresAt *time.Time    `json:"expires_at"`        // set if that instance is a preview
	Untried   int           `json:"untried"`           // how many followers have not settled on the release
	Trying    bool          `json:"trying"`            // whether any follower is about to run the release
	Halt      *Halt         `json:"halt"`              // an earlier failure that keeps the release from some followers
	Notice    string        `json:"notice,omitzero"`
	Restored  []Restored    `json:"restored,omitzero"` // what a rollback with restore_data has restored
}

// Promote points a channel to a release, and makes staged secrets take effect. An app with no instance
// gets its default instance. Awake instances swap to the release in the background.
func (c *Control) Promote(ctx context.Context, app name.App, channel name.Channel, p Promotion) (Promoted, error) {
	return c.promote(ctx, promotion{app: app, channel: channel, Promotion: p})
}

// promotion is any request that points a channel to a release: a deploy, a rollback, or a preview.
type promotion struct {
	app     name.App
	channel name.Channel
	Promotion
	rollback, force bool
	preview         name.Instance // the preview to make or renew, if any
	ttl             time.Duration
	copied          []datadir.Part // the data for a new preview and its dependencies; nil unless this is a fork
	ids             newIDs
	limits          token.Grant // the caller's grant
	committed       func()      // unless nil, it is called after the commit and before anything is woken
}

func (c *Control) promote(ctx context.Context, m promotion) (Promoted, error) {
	m.limits = CallerOf(ctx).Grant
	if m.Seed != 0 {
		defer func() { _ = c.cfg.Workspace.RemoveSeed(m.app, m.Seed) }() // If this fails, a later sweep removes the seed.
	}
	release, err := c.verifiedRelease(ctx, m.app, m.Release)
	if err != nil {
		return Promoted{}, cmp.Or(c.explainPruned(m), err)
	}
	if !m.rollback && release.NoDataDir {
		if err := c.checkDataDirKept(release, c.followers(m.app, m.channel)); err != nil {
			return Promoted{}, err
		}
	}
	if err := c.prepareOwners(ctx, m, release); err != nil {
		return Promoted{}, err
	}
	result := Promoted{App: m.app, Channel: m.channel, Release: m.Release}
	var found promotionPlan
	view := c.gatherView(ctx, m.app)
	m.ids = make(newIDs)
	err = c.installDataAndCommit(ctx, m, func(tx *catalog.Tx) ([]catalog.Resolved, error) {
		followers, pointer, err := c.planPointer(m, release)
		if err != nil {
			return nil, err
		}
		pointer.Serial = tx.NextSerial()
		tx.PutChannel(m.app, m.channel, pointer)
		if result.Notice, err = c.addFollower(tx, m, release, followers); err != nil {
			return nil, err
		}
		if !m.rollback {
			c.applyStaged(tx, m, followers)
		}
		result.At, result.Instances = time.Now().UTC(), len(followers)
		if found, err = view.refreshed(m.app).planPromotion(m, pointer, followers); err != nil {
			return nil, err
		}
		return c.recipients(tx, m, release, followers)
	})
	if err != nil {
		return Promoted{}, err
	}
	if m.committed != nil {
		m.committed()
	}
	c.pruneSoon(m.app)
	wait.Notify(c.renewed)
	result.Untried, result.Notice = found.untried, cmp.Or(migrationNotice(found.migrated, m.Release), result.Notice)
	if h := c.haltedSecrets(m, view); h != nil {
		result.Notice = strings.TrimSpace(fmt.Sprintf("%s is tried with the latest secrets, though %s. %s", m.Release, h.Summary(), result.Notice))
	}
	if r, ok := c.cfg.Catalog.Resolve(found.first); ok {
		result.Instance = r.Name
		result.URL = c.cfg.Site.URL(r)
		result.ExpiresAt = expiryOf(r.Instance)
	}
	if found.halt != nil {
		result.Halt = c.describeHalt(ctx, *found.halt, m.channel)
		return result, nil
	}
	var unheard string
	result.Trying, unheard = c.wakeToTry(ctx, m, found)
	if unheard != "" {
		result.Notice = strings.TrimSpace(unheard + ". " + result.Notice)
	}
	return result, nil
}

// migrationNotice returns a warning if a release will run on data that a later release has migrated.
func migrationNotice(migrated, release name.Release) string {
	if migrated <= release {
		return ""
	}
	return fmt.Sprintf("the migration of %s is not undone: %s runs on the data as it is now", migrated, release)
}

// explainPruned returns an error that says so if a deploy's release was pruned
// before it could be promoted. Otherwise it returns nil.
func (c *Control) explainPruned(m promotion) error {
	releases := c.cfg.Catalog.Releases(m.app)
	switch _, exists := c.cfg.Catalog.Resolve(m.preview); {
	case !m.IfNewest || c.cfg.Catalog.Release(m.app, m.Release) != nil:
		return nil
	case m.preview != "" && !exists:
		return errPreviewRemoved(m.preview)
	case len(releases) == 0 || releases[len(releases)-1].Number < m.Release:
		return nil
	}
	return fault.Conflict.Errorf("another deploy has made %s meanwhile, so %s was not promoted", releases[len(releases)-1].Number, m.Release)
}

// verifiedRelease looks up a release, and checks that its files are intact and
// that this node can sign a pointer to it.
func (c *Control) verifiedRelease(ctx context.Context, app name.App, number name.Release) (*catalog.Release, error) {
	if err := c.cfg.Root.CanSign(); err != nil {
		return nil, err
	}
	switch release := c.cfg.Catalog.Release(app, number); {
	case release != nil:
		return release, c.ensureRelease(ctx, release)
	case len(c.cfg.Catalog.Releases(app)) == 0:
		return nil, errNoApp(app)
	}
	return nil, errNoRelease(app, number)
}

func errNoRelease(app name.App, number name.Release) error {
	return fault.NotFound.Errorf("%s has no release %s; `torpor releases %[1]s` lists them", app, number)
}

// planPointer returns a channel's followers and its new pointer. The caller must set the pointer's serial.
func (c *Control) planPointer(m promotion, release *catalog.Release) ([]*catalog.Instance, rollout.Pointer, error) {
	old := c.cfg.Catalog.Channels(m.app)[m.channel]
	p := rollout.Pointer{Release: m.Release, ReleaseID: release.ID, Rollback: m.rollback, Force: m.force, Retry: m.Retry}
	switch {
	case c.cfg.Catalog.Release(m.app, m.Release) != release:
		return nil, p, cmp.Or(c.explainPruned(m), errNoRelease(m.app, m.Release))
	case m.IfNewest && old.Release > m.Release:
		return nil, p, fault.Conflict.Errorf("another deploy has promoted %s meanwhile, so %s was not; `torpor promote %s %[2]s` would", old.Release, m.Release, m.app)
	}
	p.Earlier = slices.Concat([]name.Release{old.Release}, old.Earlier)
	if at := slices.Index(p.Earlier, m.Release); m.rollback && at >= 0 {
		p.Earlier = p.Earlier[at:] // Forget the later releases, so that the next rollback goes further back.
	}
	p.Earlier = slices.DeleteFunc(p.Earlier, func(r name.Release) bool { return r == m.Release || c.cfg.Catalog.Release(m.app, r) == nil })
	p.Earlier = p.Earlier[:min(len(p.Earlier), maxEarlier)]
	followers, err := c.planFollowers(m, release.Manifest)
	return followers, p, err
}
