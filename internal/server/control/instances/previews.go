package instances

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// expiryCheck is the longest wait between two looks for expired previews. It covers jumps
// of the clock, and removals that failed.
const expiryCheck = time.Minute

// PreviewsChanged says that a preview's time may have been set. It does not block.
func (c *Controller) PreviewsChanged() { wait.Notify(c.renewed) }

// PreviewChannel returns the name of a preview's own channel. A name that would be too long is
// shortened, and gets a hash.
func PreviewChannel(n name.Instance) name.Channel {
	if channel, err := name.ParseChannel("preview-" + n.Local()); err == nil {
		return channel
	}
	return name.Channel(fmt.Sprintf("preview-%.40s-%.4x", n.Local(), sha256.Sum256([]byte(n))))
}

func errIsPreview(n name.Instance) error {
	return fault.Conflict.Errorf("%s is a preview, whose data is deleted when it expires, so nothing was changed: choose another name", n)
}

// checkChannelChange keeps a preview on its own channel, and other instances off that channel.
func (c *Controller) checkChannelChange(i *catalog.Instance) error {
	if i.OwnsChannel() && i.Channel != PreviewChannel(i.Name) {
		return fault.Conflict.Errorf("%s is a preview, which stays on its own channel", i.Name)
	}
	if owner := c.cfg.Catalog.PreviewOn(i.Name.App(), i.Channel); owner != "" && owner != i.Name {
		return fault.Conflict.Errorf("channel %s belongs to the preview %s, and is removed with it", i.Channel, owner)
	}
	return nil
}

// expirePreviews removes each preview when its time is up, until ctx ends.
func (c *Controller) expirePreviews(ctx context.Context) {
	for {
		var again <-chan time.Time
		if pause, remain := c.removeExpired(ctx); remain {
			again = time.After(pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-c.renewed:
		case <-again:
		}
	}
}

// removeExpired removes the expired previews that this node looks after. If any
// previews remain, it returns how long to wait before looking again.
func (c *Controller) removeExpired(ctx context.Context) (pause time.Duration, remain bool) {
	pause = expiryCheck
	for _, preview := range c.cfg.Catalog.Previews() {
		if !c.cfg.Lookup.LooksAfter(preview) {
			continue
		}
		if left := time.Until(time.UnixMilli(preview.Expires)); left > 0 || ctx.Err() != nil {
			pause, remain = min(pause, left), true
			continue
		}
		// A deploy may have renewed the preview meanwhile, which replaces its record.
		_, err := c.removeInstance(ctx, preview.Name, false, func(i *catalog.Instance) bool { return i == preview })
		if err != nil && fault.KindOf(err) != fault.NotFound {
			c.cfg.Log.Warn("an expired preview could not be removed", "instance", preview.Name, "error", err)
			remain = true
		}
	}
	return pause, remain
}
