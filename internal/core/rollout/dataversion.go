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
	v := DataVersion{Good: s.Good, Migrated: s.Migrated}
	if s.Marker != nil {
		v.Marker = s.Marker.Release
	}
	return v
}

// PendingDataVersion returns the version that the data will have once the open first run, if any, has executed.
func (s InstanceState) PendingDataVersion() DataVersion {
	v := s.DataVersion()
	if s.FirstRun != nil && s.FirstRun.Marks {
		v.Marker = s.FirstRun.Version.Release
	}
	return v
}

// Newest returns the latest release that may have changed the data.
func (v DataVersion) Newest() name.Release { return max(v.Good.Release, v.Migrated.Newest, v.Marker) }

// Either is for data that may be at either of two versions, as after a crash during a restore. Under the
// result, a migration that either version lacks must still run, and no release older than the newer version may start.
func (v DataVersion) Either(other DataVersion) DataVersion {
	if v.Migrated == other.Migrated && v.Marker == other.Marker && v.Newest() == other.Newest() {
		return other
	}
	newest, migrated := max(v.Newest(), other.Newest()), v.Migrated.commonWith(other.Migrated)
	if other.Newest() < v.Newest() || other.Newest() == v.Newest() && other.Good.Release < v.Good.Release {
		v = other
	}
	v.Marker, v.Migrated = newest, migrated
	return v
}

// Replace notes that the instance's data has been replaced by data of version
// v. Nothing of the instance may be running.
func (d Decision) Replace(v DataVersion) {
	if v.Good.Release != d.Good.Release {
		d.Previous, d.Good = d.Good.Release, v.Good
	}
	d.Migrated, d.Marker = v.Migrated, nil
	d.RolledBack = 0
	if v.Marker != 0 {
		d.AppRollout.Seq++
		d.Marker = &Marker{Release: v.Marker, Seq: d.AppRollout.Seq, Serial: d.AppRollout.Serial}
	}
}
