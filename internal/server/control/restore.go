package control

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/data/datadir"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const maxChangedListed = 20

// Restored says how an instance's data was replaced.
type Restored struct {
	Instance name.Instance `json:"instance"`
	// At is the time that the restored databases show: every later write is undone.
	// FilesAt is the same for the other files. Both are null after a push.
	At      *time.Time `json:"at"`
	FilesAt *time.Time `json:"files_at"`
	// Kept is the snapshot of the data that was replaced. It is null if the node had no data.
	Kept *name.ID `json:"kept"`
	// Changed counts the files that restoring a snapshot changed, and Examples names a few of them.
	Changed  *int     `json:"changed"`
	Examples []string `json:"examples"`
	Notice   string   `json:"notice,omitzero"`
	// Dependencies are the instances that were restored together with this one.
	Dependencies []name.Instance `json:"dependencies,omitzero"`
}

// Restore asks for an instance's data as it was at a moment.
type Restore struct {
	datadir.Moment
	// Partial allows the restore even if a dependency or a mount has no copy from that moment.
	Partial bool `json:"partial,omitzero"`
}

// RestoreData puts the data of an instance, and of the dependencies that only it
// uses, back as it was at a moment. Requests wait meanwhile.
func (c *Control) RestoreData(ctx context.Context, n name.Instance, asked Restore) (Restored, error) {
	r, err := c.resolveOwned(n)
	if err = cmp.Or(err, checkMoment(asked.Moment)); err != nil {
		return Restored{}, err
	}
	if asked.Moment == (datadir.Moment{}) {
		return Restored{}, fault.Invalid.Errorf("give a snapshot or a time; `torpor data ls %s` lists them", n)
	}
	plan, err := c.cfg.Data.Plan(ctx, r, asked.Moment)
	if err != nil {
		return Restored{}, err
	}
	if plan.Gaps() != "" && !asked.Partial {
		return Restored{}, fault.Conflict.Errorf("that copy of %s does not cover %s, so nothing was changed: add --partial to restore the rest", n, plan.Gaps())
	}
	if err := c.cfg.Data.StageAll(ctx, plan.Parts); err != nil {
		return Restored{}, err
	}
	defer c.cfg.Data.DiscardAll(plan.Parts)
	locks, err := c.cfg.Data.Lock(ctx, plan.Instances())
	if err != nil {
		return Restored{}, err
	}
	err = c.cfg.Data.Replace(ctx, plan.Parts, locks)
	locks.Unlock()
	if err != nil {
		return Restored{}, err
	}
	restored := c.describeRestore(ctx, plan.Parts)
	var notices []string
	switch was := plan.Parts[0].Staged.DataVersion.Newest(); {
	case was == 0:
	case was < r.Release.Number:
		notices = append(notices, fmt.Sprintf("the data is from %s, so %s takes it over as in a deploy, unless that release is halted", was, r.Release.Number))
	case was > r.Release.Number:
		notices = append(notices, fmt.Sprintf("%s has run on this data and may have migrated it, and %s is installed", was, r.Release.Number))
	}
	if plan.Gaps() != "" {
		notices = append(notices, "not restored: "+plan.Gaps())
	}
	restored.Notice = strings.Join(notices, "; ")
	return restored, nil
}

// PushData replaces an instance's data with an archive. Requests wait meanwhile. The
// archive is assumed to suit the same releases as the data that it replaces.
func (c *Control) PushData(ctx context.Context, n name.Instance, files io.Reader) (Restored, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Restored{}, err
	}
	staged, err := c.cfg.Data.Receive(ctx, r, files, c.cfg.BundleLimits)
	if err != nil {
		return Restored{}, err
	}
	return c.replaceAlone(ctx, datadir.Part{Resolved: r, Staged: staged}, datadir.Lock.DataVersion)
}

// ResetData gives an instance an empty data directory, so that its release starts as it
// did the first time. The instance's dependencies keep their data.
func (c *Control) ResetData(ctx context.Context, n name.Instance) (Restored, error) {
	r, err := c.resolveOwned(n)
	if err != nil {
		return Restored{}, err
	}
	staged, err := c.cfg.Data.Blank(ctx, r)
	if err != nil {
		return Restored{}, err
	}
	return c.replaceAlone(ctx, datadir.Part{Resolved: r, Staged: staged}, func(datadir.Lock) rollout.DataVersion { return rollout.DataVersion{} })
}

// replaceAlone replaces one instance's data with staged data. dataVersion says
// which releases count as having run on the new data.
func (c *Control) replaceAlone(ctx context.Context, part datadir.Part, dataVersion func(datadir.Lock) rollout.DataVersion) (Restored, error) {
	defer c.cfg.Data.Discard(part.Staged)
	locks, err := c.cfg.Data.Lock(ctx, []catalog.Resolved{part.Resolved})
	if err != nil {
		return Restored{}, err
	}
	defer locks.Unlock()
	part.Staged.DataVersion = dataVersion(locks[0])
	parts := []datadir.Part{part}
	if err := c.cfg.Data.Replace(ctx, parts, locks); err != nil {
		return Restored{}, err
	}
	return c.describeRestore(ctx, parts), nil
}

// describeRestore says what replacing the parts has done.
func (c *Control) describeRestore(ctx context.Context, parts []datadir.Part) Restored {
	own := parts[0]
	restored := Restored{Instance: own.Name, At: timeOrNil(own.Staged.At), FilesAt: timeOrNil(own.Staged.FilesAt), Examples: []string{}}
	if own.Kept != 0 {
		restored.Kept = &own.Kept
	}
	for _, part := range parts[1:] {
		restored.Dependencies = append(restored.Dependencies, part.Name)
	}
	c.compare(ctx, own.Resolved, &restored, own.Moment.Snapshot)
	return restored
}

func timeOrNil(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return new(t.UTC())
}

// compare adds to restored which files a snapshot's restore has changed, if it can find that out.
func (c *Control) compare(ctx context.Context, r catalog.Resolved, restored *Restored, snapshot name.ID) {
	if restored.Kept == nil || snapshot == 0 {
		return
	}
	if changed, err := c.cfg.Data.Differences(ctx, r, *restored.Kept, snapshot); err == nil {
		restored.Changed, restored.Examples = new(len(changed)), append(restored.Examples, changed[:min(len(changed), maxChangedListed)]...)
	}
}
