package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// DataVersion is what has run on some data. A copy of the data carries it along.
type DataVersion struct {
	Good     Version      `json:"good,omitzero"`
	Migrated Migrated     `json:"migrated,omitzero"`
	Marker   name.Release `json:"marker,omitzero"`
}

// DataVersion returns what has run on the instance's data.
func (s InstanceState) DataVersion() DataVersion {
	i := DataVersion{Good: s.Good, Migrated: s.Migrated}
	if s.Marker != nil {
		i.Marker = s.Marker.Release
	}
	return i
}

// PendingDataVersion is Imprint, as it will be once any open attempt has executed.
func (s InstanceState) PendingDataVersion() DataVersion {
	i := s.DataVersion()
	if s.FirstRun != nil && s.FirstRun.Marks {
		i.Marker = s.FirstRun.Version.Release
	}
	return i
}

// Newest returns the latest release that may have changed the data.
func (i DataVersion) Newest() name.Release { return max(i.Good.Release, i.Migrated.Newest, i.Marker) }

// Either returns an imprint that is safe for data which may have this one or the
// other: it owes what the earlier does, and bars what the later does.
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

// Replace notes that the instance has other data. Nothing of it may be running.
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
