package deploy

import (
	"cmp"
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/instances"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxTTL = 400 * 24 * time.Hour

// Preview makes or updates a preview. A preview is an instance with a channel of its own. It runs with
// the previews' secrets in place of the app's, and is removed when its time is up.
func (c *Controller) Preview(ctx context.Context, n name.Instance, p types.Preview) (types.Promoted, error) {
	return c.preview(ctx, n, p, nil)
}

func (c *Controller) preview(ctx context.Context, n name.Instance, p types.Preview, copied []datadir.Part) (types.Promoted, error) {
	ttl := cmp.Or(p.TTL.Std(), types.DefaultTTL)
	if ttl < 0 || ttl > maxTTL {
		return types.Promoted{}, fault.Invalid.Errorf("a preview's time to live is %s: use at most 400d", p.TTL)
	}
	return c.promote(ctx, promotion{app: n.App(), channel: instances.PreviewChannel(n), Promotion: p.Promotion, preview: n, ttl: ttl, env: p.Env, copied: copied})
}

// plannedPreview returns the catalog record that a preview would have if it
// were deployed now. A new preview has no id.
func (c *Controller) plannedPreview(n name.Instance, ttl time.Duration) (*catalog.Instance, error) {
	preview := catalog.Instance{Name: n, Channel: instances.PreviewChannel(n)}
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
