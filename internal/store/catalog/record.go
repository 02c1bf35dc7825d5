package catalog

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Records are immutable: a change replaces one. Their JSON is the stored form.

// Release is an app's files and manifest.
type Release struct {
	App      name.App     `json:"app"`
	Number   name.Release `json:"number"`
	ID       name.ID      `json:"id"`                 // names its directory, which is made before it has a number
	Digest   string       `json:"digest"`             // of its bundle
	Sealed   string       `json:"sealed"`             // the digest of its files, once built
	Image    string       `json:"image,omitzero"`     // the id of its containers' image
	Platform string       `json:"platform,omitzero"`  // of the node that made it, as in linux/amd64
	LastHold name.Release `json:"last_hold,omitzero"` // the latest up to this one that holds, even if pruned since
	// LastDataHold is likewise the latest that holds on an instance with files.
	LastDataHold name.Release       `json:"last_data_hold,omitzero"`
	Files        int                `json:"files"`
	Bytes        int64              `json:"bytes"`
	Created      time.Time          `json:"created"`
	Preview      name.Instance      `json:"preview,omitzero"` // that it was built for, with the previews' secrets
	Manifest     *manifest.Manifest `json:"manifest"`
	// NoDataDir says that its containers are not told that DATA_DIR is /data, nor by their manifest of any other place.
	NoDataDir bool `json:"no_data_dir,omitzero"`
}

// Instance is one addressable copy of an app.
type Instance struct {
	Name name.Instance `json:"-"`
	// ID names the instance's data and logs. A namesake made after it was
	// removed has another, unless it was told to reuse the data.
	ID      name.ID      `json:"id"`
	Channel name.Channel `json:"channel"`
	Hosts   []name.Host  `json:"hosts,omitempty"` // besides those from the manifest
	Stopped bool         `json:"stopped,omitzero"`
	// Created is in Unix milliseconds. Events of its name from before then are a namesake's.
	Created int64 `json:"created,omitzero"`
	// Node is its owner in a cluster, and zero on a node that stands alone. Epoch rises whenever that changes.
	Node  name.ID `json:"node,omitzero"`
	Epoch uint64  `json:"epoch,omitzero"`
	// Expires, unless zero, makes it a preview that goes at this time, in Unix milliseconds.
	Expires int64 `json:"expires,omitzero"`

	// MadeFor, unless empty, is the app of the namesake that the node made it for, and
	// with which it goes. ForPreview adds that that one is a preview.
	MadeFor    name.App `json:"made_for,omitzero"`
	ForPreview bool     `json:"for_preview,omitzero"`
	// Reused says that it took over kept data, as those made for it then do.
	Reused bool `json:"reused,omitzero"`
}

// IsPreview reports whether the instance is a preview, or was made for one.
func (i *Instance) IsPreview() bool { return i.Expires != 0 || i.ForPreview }

// Existed reports whether the instance had been made by then.
func (i *Instance) Existed(then time.Time) bool { return then.UnixMilli() >= i.Created }

// OwnsChannel reports whether it is a preview that was deployed.
func (i *Instance) OwnsChannel() bool { return i.Expires != 0 }

// Numbering is what an app's next release follows. It outlasts pruning.
type Numbering struct {
	Last         name.Release `json:"last"`
	LastHold     name.Release `json:"last_hold,omitzero"`
	LastDataHold name.Release `json:"last_data_hold,omitzero"`
	// Abandoned were built for previews that have been removed, and go once nothing uses them.
	Abandoned []name.Release `json:"abandoned,omitempty"`
}

// Secrets are the sealed values of `torpor env` for an app or an instance.
type Secrets struct {
	Version name.ID `json:"version,omitzero"` // changes with Live
	Live    []byte  `json:"live,omitempty"`
	Staged  []byte  `json:"staged,omitempty"` // if not nil, replaces Live at the next deploy
	// StagedFor is the release whose promotion made them live, if one did.
	StagedFor name.Release `json:"staged_for,omitzero"`
	// Earlier holds what Live was, newest first, for instances to fall back on.
	Earlier []EarlierSecrets `json:"earlier,omitempty"`
}

// EarlierSecrets are values that have been replaced.
type EarlierSecrets struct {
	Version name.ID `json:"version"`
	Sealed  []byte  `json:"sealed"`
}

const maxEarlierSecrets = 16

// Replace returns s with new live values, under a new version.
func (s Secrets) Replace(sealed []byte) Secrets {
	if s.Version != 0 {
		kept := s.Earlier[:min(len(s.Earlier), maxEarlierSecrets-1)]
		s.Earlier = append([]EarlierSecrets{{Version: s.Version, Sealed: s.Live}}, kept...)
	}
	s.Version = name.NewID()
	s.Live = sealed
	s.StagedFor = 0
	return s
}

// At returns the values of a version, or the live ones if it is no longer kept.
func (s Secrets) At(version name.ID) Secrets {
	if at := slices.IndexFunc(s.Earlier, func(e EarlierSecrets) bool { return e.Version == version }); at >= 0 {
		return Secrets{Version: version, Live: s.Earlier[at].Sealed}
	}
	if version == 0 {
		return Secrets{}
	}
	return s
}

// Next returns the values that the next deploy will have.
func (s Secrets) Next() []byte {
	if s.Staged != nil {
		return s.Staged
	}
	return s.Live
}

// Tombstone is the data of an instance that has been removed.
type Tombstone struct {
	Instance name.Instance `json:"instance"`
	ID       name.ID       `json:"id"`
	Removed  time.Time     `json:"removed"`
	// Node has the data, and Epoch is the last that the instance had.
	Node  name.ID `json:"node,omitzero"`
	Epoch uint64  `json:"epoch,omitzero"`
	// Delete marks data that is to go; the record goes once it has.
	Delete bool `json:"delete,omitzero"`
}

// Resolved is an instance with all that decides what it runs.
type Resolved struct {
	*Instance
	Release    *Release // the installed one
	AppSecrets Secrets  // for a preview, the previews'
	OwnSecrets Secrets
}

// Version returns what is installed.
func (r Resolved) Version() rollout.Version {
	return rollout.Version{Release: r.Release.Number, Env: r.AppSecrets.Version, Own: r.OwnSecrets.Version}
}
