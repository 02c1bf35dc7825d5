package manifest

import (
	"cmp"
	"slices"
	"time"
)

// Placement says which nodes of a cluster may have an app's instances.
type Placement struct {
	Labels Labels `toml:"labels" json:"labels,omitempty"` // labels that a node must have
}

// Labels maps the keys of node labels to their values.
type Labels map[string]string

func (m *Manifest) checkReplication() error {
	parks := m.Data.ParkAfter != Never
	switch {
	case parks && !m.Data.Replicate:
		return key("data.park_after").errorf("drops the node's copy of the data, so it needs data.replicate = true")
	case m.Data.Failover && !m.Data.Replicate:
		return key("data.failover").errorf("restores the bucket's copy of the data, so it cannot go with data.replicate = false")
	case m.Data.Failover && m.writesOutside():
		return key("data.failover").errorf("would leave behind what is written to a mount outside the data directory: make that read_only")
	case m.Data.IsDurable() && !m.Data.Replicate:
		return key("data.durable").errorf("waits for the bucket's copy of the data, so it cannot go with data.replicate = false")
	case m.Data.IsDurable() && m.writesOutside():
		return key("data.durable").errorf("cannot cover what is written to a mount outside the data directory: make that read_only")
	case parks && m.ServesKeptFiles():
		return key("data.park_after").errorf("would take away the kept files that [[static]] serves with no wake: remove one of them")
	case m.Deploy.OnFailure == Restore && !m.Deploy.Snapshot:
		return key("deploy.on_failure").errorf(`is "restore", which needs the snapshot that deploy.snapshot turns off`)
	}
	return cmp.Or(
		checkChoice("deploy.on_failure", m.Deploy.OnFailure, AutoRestore, StayDown, Restore),
		checkDurationOrNever("data.park_after", m.Data.ParkAfter, 0, 400*day),
		checkDuration("data.sync_every", Duration(m.Data.SyncInterval()), 10*millisecond, hour),
		checkDuration("data.copy_every", m.Data.CopyEvery, 100*millisecond, day),
	)
}

// SyncInterval returns SyncEvery, or its default.
func (d Data) SyncInterval() time.Duration { return cmp.Or(d.SyncEvery.Std(), time.Second) }

// IsDurable reports whether what the app sends waits until its earlier writes are in the bucket. Failover implies it.
func (d Data) IsDurable() bool {
	if d.Durable == nil {
		return d.Failover
	}
	return *d.Durable
}

// ServesKeptFiles reports whether the edge reads the data directory, with no wake.
func (m *Manifest) ServesKeptFiles() bool {
	return slices.ContainsFunc(m.Statics, func(s Static) bool {
		return slices.ContainsFunc(m.Data.Keep, func(keep Place) bool {
			return keep.Contains(s.Dir.Path()) || s.Dir != "." && s.Dir.Contains(keep.Path())
		})
	})
}

func (m *Manifest) writesOutside() bool {
	return slices.ContainsFunc(m.Mounts, Mount.WritesOutside) || slices.ContainsFunc(m.Mounts, Mount.WritesToLender)
}
