package status

import (
	"time"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

func (c *Controller) replicationOf(r catalog.Resolved) *types.Replication {
	status := c.cfg.Data.Status(r.ID)
	if !r.Release.Manifest.Data.Replicate && !status.Parked {
		return nil
	}
	d := &types.Replication{
		Bucket: c.cfg.Data.Bucket(), OnNode: c.cfg.Data.IsBucketOnNode(), Parked: status.Parked, Current: status.Current,
		Durable:  r.Release.Manifest.Data.IsDurable(),
		CopiedAt: types.TimeOrNull(status.CopiedAt), Databases: append([]string{}, status.Databases...),
	}
	if status.Current {
		d.LagMS = new(int64(0))
	} else if !status.SafeAt.IsZero() {
		d.LagMS = new(max(time.Since(status.SafeAt).Milliseconds(), 0))
	}
	if status.Err != nil {
		d.Error = new(status.Err.Error())
	}
	return d
}
