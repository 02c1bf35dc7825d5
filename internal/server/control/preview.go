package control

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// DefaultTTL is how long a preview lasts after its last deploy.
	DefaultTTL = 7 * 24 * time.Hour
	maxTTL     = 400 * 24 * time.Hour
	// expiryCheck is the longest wait between two looks for expired previews. It
	// covers jumps of the clock, and removals that failed.
	expiryCheck = time.Minute
)

// Preview asks for a preview to run a release.
type Preview struct {
	Promotion
	TTL manifest.Duration `json:"ttl,omitzero"` // from now; [DefaultTTL] if left out
}

// Preview makes or updates a preview. A preview is an instance with a channel of its own. It runs with
// the previews' secrets in place of the app's, and is removed when its time is up.
func (c *Control) Preview(ctx context.Context, n name.Instance, p Preview) (Promoted, error) {
	return c.preview(ctx, n, p, nil)
}

func (c *Control) preview(ctx context.Context, n name.Instance, p Preview, copied []datadir.Part) (Promoted, error) {
	ttl := cmp.Or(p.TTL.Std(), DefaultTTL)
	if ttl < 0 || ttl > maxTTL {
		return Promoted{}, fault.Invalid.Errorf("a preview's time to live is %s: use at most 400d", p.TTL)
	}
	return c.promote(ctx, promotion{app: n.App(), channel: previewChannel(n), Promotion: p.Promotion, preview: n, ttl: ttl, copied: copied})
}

func previewChannel(n name.Instance) name.Channel {
	if channel, err := name.ParseChannel("preview-" + n.Local()); err == nil {
		return channel
	}
	return name.Channel(fmt.Sprintf("preview-%.40s-%.4x", n.Local(), sha256.Sum256([]byte(n))))
}

// plannedPreview returns the catalog record that a preview would have if it
// were deployed now. A new preview has no id.
func (c *Control) plannedPreview(n name.Instance, ttl time.Duration) (*catalog.Instance, error) {
	preview := catalog.Instance{Name: n, Channel: previewChannel(n)}
	_, taken := c.cfg.Catalog.Channels(n.App())[preview.Channel]
	switch r, exists := c.cfg.Catalog.Resolve(n); {
	case n.IsDefault():
		return nil, fault.Invalid.Errorf("a preview needs a name, such as pr-42")
	case exists && !r.OwnsChannel():
		return nil, fault.Conflict.Errorf("%s exists and is not a preview, so nothing was changed: choose another name", n)
	case exists:
		preview = *r.Instance
	case taken:
		return nil, fault.Conflict.Errorf("the preview needs the channel %s, which exists: choose another name", preview.Channel)
	}
	preview.Expires = time.Now().Add(ttl).UnixMilli()
	return &preview, nil
}

func errIsPreview(n name.Instance) error {
	return fault.Conflict.Errorf("%s is a preview, which goes with its data, so nothing was changed: choose another name", n)
}

func expiryOf(i *catalog.Instance) *time.Time {
	if !i.OwnsChannel() {
		return nil
	}
	return new(time.UnixMilli(i.Expires).UTC())
}

// checkChannelChange keeps a preview on its own channel, and other instances off that channel.
func (c *Control) checkChannelChange(i *catalog.Instance) error {
	if i.OwnsChannel() && i.Channel != previewChannel(i.Name) {
		return fault.Conflict.Errorf("%s is a preview, which stays on its own channel", i.Name)
	}
	if owner := c.cfg.Catalog.PreviewOn(i.Name.App(), i.Channel); owner != "" && owner != i.Name {
		return fault.Conflict.Errorf("channel %s belongs to the preview %s, and goes when that does", i.Channel, owner)
	}
	return nil
}

// expirePreviews removes each preview when its time is up, until ctx ends.
func (c *Control) expirePreviews(ctx context.Context) {
	for {
		var again <-chan time.Time
		if wait, remain := c.removeExpired(ctx); remain {
			again = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.renewed:
		case <-again:
		}
	}
}

// removeExpired removes this node's expired previews. If any previews remain,
// it returns how long to wait before looking again.
func (c *Control) removeExpired(ctx context.Context) (wait time.Duration, remain bool) {
	wait = expiryCheck
	for _, preview := range c.cfg.Catalog.Previews() {
		if preview.Node != c.self() {
			continue
		}
		if left := time.Until(time.UnixMilli(preview.Expires)); left > 0 || ctx.Err() != nil {
			wait, remain = min(wait, left), true
			continue
		}
		// A deploy may have renewed the preview meanwhile, which replaces its record.
		_, err := c.removeInstance(ctx, preview.Name, false, func(i *catalog.Instance) bool { return i == preview })
		if err != nil && fault.KindOf(err) != fault.NotFound {
			c.cfg.Log.Warn("an expired preview could not be removed", "instance", preview.Name, "error", err)
			remain = true
		}
	}
	return wait, remain
}
