package control

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/catalog"
	"github.com/torpor-host/torpor/internal/data"
	"github.com/torpor-host/torpor/internal/fault"
	"github.com/torpor-host/torpor/internal/lifecycle"
	"github.com/torpor-host/torpor/internal/name"
	"github.com/torpor-host/torpor/internal/rollout"
	"github.com/torpor-host/torpor/internal/supervisor"
)

const maxChangedListed = 20

// Restored says how an instance's data was replaced.
type Restored struct {
	Instance name.Instance `json:"instance"`
	// At is the time that its databases show, so every write since then is undone.
	// FilesAt is that of its other files. Both are null after a push.
	At      *time.Time `json:"at"`
	FilesAt *time.Time `json:"files_at"`
	// Kept is the snapshot of what was replaced. It is null if the node had nothing.
	Kept *name.ID `json:"kept"`
	// Changed counts the files that a snapshot's restore has changed, and Examples names a few.
	Changed  *int     `json:"changed"`
	Examples []string `json:"examples"`
	Notice   string   `json:"notice,omitzero"`
}

// RestoreData puts an instance's data back as it was at a moment, while requests wait.
func (c *Control) RestoreData(ctx context.Context, n name.Instance, m data.Moment) (Restored, error) {
	r, err := c.own(n)
	if err != nil {
		return Restored{}, err
	} else if m == (data.Moment{}) {
		return Restored{}, fault.Invalid.Errorf("give a snapshot or a time; `torpor data ls %s` lists them", n)
	}
	staged, err := c.stage(ctx, r, m)
	if err != nil {
		return Restored{}, err
	}
	defer c.cfg.Data.Discard(staged)
	seizure, err := c.cfg.Supervisor.Seize(ctx, r, lifecycle.ByData)
	if err != nil {
		return Restored{}, err
	}
	release := sync.OnceFunc(seizure.Release)
	defer release()
	restored, err := c.replace(ctx, r, seizure, staged, staged.Imprint)
	if release(); err != nil {
		return Restored{}, err
	}
	c.compare(ctx, r, &restored, m.Snapshot)
	switch was := staged.Imprint.Newest(); {
	case was == 0:
	case was < r.Release.Number:
		restored.Notice = fmt.Sprintf("the data is from %s, so %s takes it over as in a deploy", was, r.Release.Number)
	case was > r.Release.Number:
		restored.Notice = fmt.Sprintf("%s has run on this data and may have migrated it, and %s is installed", was, r.Release.Number)
	}
	return restored, nil
}

// PushData replaces an instance's data with a bundle, while requests wait. The
// bundle is taken to be fit for the same releases as what it replaces.
func (c *Control) PushData(ctx context.Context, n name.Instance, files io.Reader) (Restored, error) {
	r, err := c.own(n)
	if err != nil {
		return Restored{}, err
	}
	staged, err := c.cfg.Data.Receive(ctx, r, files, c.cfg.BundleLimits)
	if err != nil {
		return Restored{}, err
	}
	defer c.cfg.Data.Discard(staged)
	seizure, err := c.cfg.Supervisor.Seize(ctx, r, lifecycle.ByData)
	if err != nil {
		return Restored{}, err
	}
	defer seizure.Release()
	return c.replace(ctx, r, seizure, staged, seizure.Imprint())
}

func (c *Control) replace(ctx context.Context, r catalog.Resolved, seizure *supervisor.Seizure, staged data.Staged, imprint rollout.Imprint) (Restored, error) {
	kept, err := c.cfg.Data.Replace(ctx, r, staged, func(swap func() error) error { return seizure.Replace(ctx, imprint, swap) })
	restored := Restored{Instance: r.Name, At: timeOrNil(staged.At), FilesAt: timeOrNil(staged.FilesAt), Examples: []string{}}
	if kept != 0 {
		restored.Kept = &kept
	}
	return restored, err
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// compare says which files a snapshot's restore has changed, if that can be told.
func (c *Control) compare(ctx context.Context, r catalog.Resolved, restored *Restored, snapshot name.ID) {
	if restored.Kept == nil || snapshot == 0 {
		return
	}
	if changed, err := c.cfg.Data.Differences(ctx, r, *restored.Kept, snapshot); err == nil {
		restored.Changed, restored.Examples = new(len(changed)), append(restored.Examples, changed[:min(len(changed), maxChangedListed)]...)
	}
}
