package deploy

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
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/control/clusterview"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/server/control/lookup"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/server/control/status"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// haltedSecrets returns the halt of secrets that failed with another release and have not been changed since,
// or nil. The promoted release will run with those secrets, which may be what it needs, or may make it fail
// too.
func (c *Controller) haltedSecrets(req promotion, view clusterview.View) *types.Halt {
	for _, record := range view.App().Halts {
		r, exists := c.cfg.Catalog.Resolve(record.Instance)
		if !exists || !record.OfSecrets() || r.Channel != req.channel || record.Blamed.Release == req.Release {
			continue
		}
		if state, _, _ := view.Instance(r.Instance); state.Good.Release == record.Blamed.Release &&
			(record.Blamed.AppSecrets == r.AppSecrets.Version && record.Blamed.AppSecrets != 0 || record.Blamed.InstanceSecrets == r.OwnSecrets.Version && record.Blamed.InstanceSecrets != 0) {
			return status.HaltOf(record, req.channel)
		}
	}
	return nil
}

const (
	// maxEarlier is how many of its earlier releases a channel remembers.
	maxEarlier = 20
)

// Promote points a channel to a release, and makes staged secrets take effect. An app with no instance
// gets its default instance. Awake instances swap to the release in the background.
func (c *Controller) Promote(ctx context.Context, app name.App, channel name.Channel, p types.Promotion) (types.Promoted, error) {
	return c.promote(ctx, promotion{app: app, channel: channel, Promotion: p})
}

// promotion is any request that points a channel to a release: a deploy, a rollback, or a preview.
type promotion struct {
	app     name.App
	channel name.Channel
	types.Promotion
	rollback, force bool
	// unrestored is nil unless a rollback has restored data. It then says why some followers' data was not restored.
	unrestored map[name.Instance]string
	preview    name.Instance // the preview to make or renew, if any
	ttl        time.Duration
	env        *types.EnvChange // unless nil, a change to the preview's own secrets
	copied     []datadir.Part   // the data for a new preview and its dependencies; nil unless this is a fork
	ids        newIDs
	limits     token.Grant // the caller's grant
	committed  func()      // unless nil, it is called after the commit and before anything is woken
}

func (c *Controller) promote(ctx context.Context, req promotion) (types.Promoted, error) {
	req.limits = auth.CallerOf(ctx).Grant
	if req.Eager && req.NoWake {
		return types.Promoted{}, fault.Invalid.Errorf("an eager deploy wakes every instance: leave out --eager or --no-wake")
	}
	if req.Seed != 0 {
		defer func() { _ = c.cfg.Workspace.RemoveSeed(req.app, req.Seed) }() // If this fails, a later sweep removes the seed.
	}
	release, err := c.verifiedRelease(ctx, req.app, req.Release)
	if err != nil {
		return types.Promoted{}, cmp.Or(c.explainPruned(req), err)
	}
	if !req.rollback && release.NoDataDir {
		if err := c.cfg.Instances.CheckDataDirKept(release, c.cfg.Lookup.Followers(req.app, req.channel)); err != nil {
			return types.Promoted{}, err
		}
	}
	if err := c.prepareOwners(ctx, req, release); err != nil {
		return types.Promoted{}, err
	}
	result := types.Promoted{App: req.app, Channel: req.channel, Release: req.Release}
	var found promotionPlan
	view := c.cfg.Views.Gather(ctx, req.app)
	req.ids = make(newIDs)
	err = c.installDataAndCommit(ctx, req, func(tx *catalog.Tx) ([]catalog.Resolved, error) {
		followers, pointer, err := c.planPointer(req, release)
		if err != nil {
			return nil, err
		}
		if result.Notice, err = c.addFollower(tx, req, release, followers); err != nil {
			return nil, err
		}
		pointer.Serial = tx.NextSerial()
		if req.Eager { // The time is taken now, so that it covers an instance that has just been made.
			pointer.EagerAt = time.Now().UnixMilli()
		}
		tx.PutChannel(req.app, req.channel, pointer)
		if !req.rollback {
			c.cfg.Secrets.ApplyStaged(tx, req.app, req.channel, req.Release, followers)
		}
		if req.env != nil {
			if _, err := c.cfg.Secrets.Apply(tx, req.preview, *req.env); err != nil {
				return nil, err
			}
		}
		result.At, result.Instances = time.Now().UTC(), len(followers)
		if found, err = c.planPromotion(view.Refreshed(req.app), req, pointer, followers); err != nil {
			return nil, err
		}
		found.storePins(tx)
		return c.recipients(tx, req, release, followers)
	})
	if err != nil {
		return types.Promoted{}, err
	}
	if req.committed != nil {
		req.committed()
	}
	c.cfg.Releases.PruneSoon(req.app)
	c.cfg.Instances.PreviewsChanged()
	return c.followUp(ctx, req, view, found, result), nil
}

// followUp completes the result of a promotion that has been committed, and has some instance try the release.
func (c *Controller) followUp(ctx context.Context, req promotion, view clusterview.View, found promotionPlan, result types.Promoted) types.Promoted {
	result.Untried, result.Notice = found.untried, cmp.Or(instances.MigrationNotice(found.migrated, req.Release), result.Notice)
	result.Pinned, result.PinnedCount = found.listPinned(), len(found.pinned)
	if req.force && result.Instances > 1 && len(found.left) > 0 {
		result.Notice = strings.TrimSpace("--force lifts no marker on a channel with several instances. " + result.Notice)
	}
	if h := c.haltedSecrets(req, view); h != nil {
		result.Notice = strings.TrimSpace(fmt.Sprintf("%s is tried with the latest secrets, though %s. %s", req.Release, h.Summary(), result.Notice))
	}
	if r, ok := c.cfg.Catalog.Resolve(found.first); ok {
		result.Instance = r.Name
		result.URL = c.cfg.Site.URL(r)
		result.ExpiresAt = lookup.ExpiryOf(r.Instance)
	}
	if found.halt != nil {
		result.Halt = c.cfg.Status.DescribeHalt(ctx, *found.halt, req.channel)
		return result
	}
	if req.Eager { // Each node wakes its own instances.
		result.Trying = found.proverIsUntried
		return result
	}
	var unheard string
	result.Trying, unheard = c.wakeToTry(ctx, req, found)
	if unheard != "" {
		result.Notice = strings.TrimSpace(unheard + ". " + result.Notice)
	}
	return result
}

// explainPruned returns an error that says so if a deploy's release was pruned
// before it could be promoted. Otherwise it returns nil.
func (c *Controller) explainPruned(req promotion) error {
	all := c.cfg.Catalog.Releases(req.app)
	switch _, exists := c.cfg.Catalog.Resolve(req.preview); {
	case !req.IfNewest || c.cfg.Catalog.Release(req.app, req.Release) != nil:
		return nil
	case req.preview != "" && !exists:
		return releases.ErrPreviewRemoved(req.preview)
	case len(all) == 0 || all[len(all)-1].Number < req.Release:
		return nil
	}
	return fault.Conflict.Errorf("another deploy has made %s meanwhile, so %s was not promoted", all[len(all)-1].Number, req.Release)
}

// verifiedRelease looks up a release, and checks that its files are intact and
// that this node can sign a pointer to it.
func (c *Controller) verifiedRelease(ctx context.Context, app name.App, number name.Release) (*catalog.Release, error) {
	if err := c.cfg.Root.CanSign(); err != nil {
		return nil, err
	}
	switch release := c.cfg.Catalog.Release(app, number); {
	case release != nil:
		return release, c.cfg.Releases.Ensure(ctx, release)
	case len(c.cfg.Catalog.Releases(app)) == 0:
		return nil, lookup.ErrNoApp(app)
	}
	return nil, lookup.ErrNoRelease(app, number)
}

// planPointer returns a channel's followers and its new pointer. The caller must set the pointer's serial.
func (c *Controller) planPointer(req promotion, release *catalog.Release) ([]*catalog.Instance, rollout.Pointer, error) {
	old := c.cfg.Catalog.Channels(req.app)[req.channel]
	p := rollout.Pointer{Release: req.Release, ReleaseID: release.ID, Rollback: req.rollback, Retry: req.Retry}
	switch stored := c.cfg.Catalog.Release(req.app, req.Release); {
	case stored == nil || stored.ID != release.ID:
		return nil, p, cmp.Or(c.explainPruned(req), lookup.ErrNoRelease(req.app, req.Release))
	case req.IfNewest && old.Release > req.Release:
		return nil, p, fault.Conflict.Errorf("another deploy has promoted %s meanwhile, so %s was not; `torpor promote %s %[2]s` would", old.Release, req.Release, req.app)
	}
	p.Earlier = slices.Concat([]name.Release{old.Release}, old.Earlier)
	if at := slices.Index(p.Earlier, req.Release); req.rollback && at >= 0 {
		p.Earlier = p.Earlier[at:] // Forget the later releases, so that the next rollback goes further back.
	}
	p.Earlier = slices.DeleteFunc(p.Earlier, func(r name.Release) bool { return r == req.Release || c.cfg.Catalog.Release(req.app, r) == nil })
	p.Earlier = p.Earlier[:min(len(p.Earlier), maxEarlier)]
	if old.ReleaseID == release.ID {
		p.Since = old.FirstSerial()
	}
	followers, err := c.planFollowers(req, release.Shipped())
	p.Force = req.force && len(followers) == 1
	return followers, p, err
}
