package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// DataVersion says which releases have run on a data directory. Every copy of
// the data is stored with its DataVersion.
type DataVersion struct {
	Good     Version      `json:"good,omitzero"`
	Migrated Migrated     `json:"migrated,omitzero"`
	Marker   name.Release `json:"marker,omitzero"`
}

// DataVersion returns the version of the instance's data.
func (s InstanceState) DataVersion() DataVersion {
	i := DataVersion{Good: s.Good, Migrated: s.Migrated}
	if s.Marker != nil {
		i.Marker = s.Marker.Release
	}
	return i
}

// PendingDataVersion returns the version that the data will have once the open first run, if any, has executed.
func (s InstanceState) PendingDataVersion() DataVersion {
	i := s.DataVersion()
	if s.FirstRun != nil && s.FirstRun.Marks {
		i.Marker = s.FirstRun.Version.Release
	}
	return i
}

// Newest returns the latest release that may have changed the data.
func (i DataVersion) Newest() name.Release { return max(i.Good.Release, i.Migrated.Newest, i.Marker) }

// Either is for data that may be at either of two versions, as after a crash during a restore. Under the
// result, the older version's migrations must still run, and no release older than the newer version may start.
func (i DataVersion) Either(other DataVersion) DataVersion {
	if i.Migrated == other.Migrated && i.Marker == other.Marker && i.Newest() == other.Newest() {
		return other
	}
	newest := max(i.Newest(), other.Newest())
	if other.Newest() < i.Newest() || other.Newest() == i.Newest() && other.Good.Release < i.Good.Release {
		i = other
	}
	i.Marker = newest
	return i
}

// Replace notes that the instance's data has been replaced by data of version
// i. Nothing of the instance may be running.
func (c Decision) Replace(i DataVersion) {
	if i.Good.Release != c.Good.Release {
		c.Previous, c.Good = c.Good.Release, i.Good
	}
	c.Migrated, c.Marker = i.Migrated, nil
	if i.Marker != 0 {
		c.AppRollout.Seq++
		c.Marker = &Marker{Release: i.Marker, Seq: c.AppRollout.Seq, Serial: c.AppRollout.Serial}
	}
}
