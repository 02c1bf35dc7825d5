package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// Imprint is what has run on some data. A copy of the data carries it along.
type Imprint struct {
	Good     Version      `json:"good,omitzero"`
	Migrated Migrated     `json:"migrated,omitzero"`
	Marker   name.Release `json:"marker,omitzero"`
}

// Imprint returns what has run on the instance's data.
func (s Standing) Imprint() Imprint {
	i := Imprint{Good: s.Good, Migrated: s.Migrated}
	if s.Marker != nil {
		i.Marker = s.Marker.Release
	}
	return i
}

// Prospect is Imprint, as it will be once any open attempt has executed.
func (s Standing) Prospect() Imprint {
	i := s.Imprint()
	if s.Intent != nil && s.Intent.Marks {
		i.Marker = s.Intent.Version.Release
	}
	return i
}

// Newest returns the latest release that may have changed the data.
func (i Imprint) Newest() name.Release { return max(i.Good.Release, i.Migrated.Newest, i.Marker) }

// Either returns an imprint that is safe for data which may have this one or the
// other: it owes what the earlier does, and bars what the later does.
func (i Imprint) Either(other Imprint) Imprint {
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
func (c Case) Replace(i Imprint) {
	if i.Good.Release != c.Good.Release {
		c.Previous, c.Good = c.Good.Release, i.Good
	}
	c.Migrated, c.Marker = i.Migrated, nil
	if i.Marker != 0 {
		c.Book.Seq++
		c.Marker = &Marker{Release: i.Marker, Seq: c.Book.Seq, Serial: c.Book.Serial}
	}
}
