package rollout

import "github.com/torpor-host/torpor/internal/core/name"

// Pin keeps one instance on a release, in place of its channel's. It is part of the instance's signed [Retry]. It
// lasts until that record is replaced, or the channel points to another release. The zero value pins nothing.
type Pin struct {
	Release name.Release `json:"release"`
	Over    name.Release `json:"over"`   // the channel's release when the pin was made
	Serial  uint64       `json:"serial"` // of the record that first had the pin

	// Rollback says that a user has rolled this instance back. Rollback and Force then lift its marker, as they do in
	// a [Pointer]. Without Rollback, the instance could not follow its channel's rollback, and stays where it was.
	Rollback bool `json:"rollback,omitzero"`
	Force    bool `json:"force,omitzero"`
}

// IsApart reports whether the pin keeps its instance from the channel's release. A pin to the
// channel's own release serves only to lift a marker.
func (p Pin) IsApart() bool { return p.Release != p.Over }

// Pin returns the pin that is in force, or the zero Pin.
func (d Decision) Pin() Pin {
	retry, pointer := d.Offer.Retry, d.Offer.Pointer
	if retry == nil || retry.Instance != d.Offer.Instance || retry.Serial < d.Retried {
		return Pin{}
	}
	if retry.Pin.Over != pointer.Release || retry.Pin.Serial < pointer.FirstSerial() {
		return Pin{}
	}
	return retry.Pin
}

// Offered returns the version that users ask the instance to run: that of its channel, or that of its pin.
func (d Decision) Offered() Version {
	if pin := d.Pin(); pin.IsApart() {
		return d.withRelease(d.Offer.Version, pin.Release)
	}
	return d.Offer.Version
}

// pointer returns the channel's pointer or, if the instance is pinned, a pointer that stands for the pin.
func (d Decision) pointer() Pointer {
	if pin := d.Pin(); pin.Release != 0 {
		return Pointer{Release: pin.Release, Serial: pin.Serial, Rollback: pin.Rollback, Force: pin.Force}
	}
	return d.Offer.Pointer
}
