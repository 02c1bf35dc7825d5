package catalog

import (
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/robots"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Records are immutable, so a change replaces a whole record. Their JSON is the stored form.

// Release is an app's files and manifest.
type Release struct {
	App      name.App     `json:"app"`
	Number   name.Release `json:"number"`
	ID       name.ID      `json:"id"`                // names the release's directory, which is made before the release has a number
	Digest   string       `json:"digest"`            // of its bundle
	Sealed   string       `json:"sealed"`            // the digest of its files, once built
	Image    string       `json:"image,omitzero"`    // the id of its containers' image
	Platform string       `json:"platform,omitzero"` // of the node that built the release, as in linux/amd64
	// the latest release, up to this one, that requires a hold, even if it has been pruned
	LastHold name.Release `json:"last_hold,omitzero"`
	// LastDataHold is like LastHold, for releases that require a hold on an instance with files.
	LastDataHold name.Release `json:"last_data_hold,omitzero"`
	Files        int          `json:"files"`
	Bytes        int64        `json:"bytes"`
	Created      time.Time    `json:"created"`
	// the preview that the release was built for, with the previews' secrets
	Preview  name.Instance      `json:"preview,omitzero"`
	Manifest *manifest.Manifest `json:"manifest"`
	// NoDataDir says that the release's containers are not told where to keep data:
	// DATA_DIR is not /data, and the manifest names no other place.
	NoDataDir bool `json:"no_data_dir,omitzero"`
	// Answers has the kinds of scanners' paths that the release is likely to answer, going by its files or its image.
	Answers robots.Probes `json:"answers,omitzero"`
	// Commit is nil unless the release came from a push or a checkout.
	Commit *commit.Commit `json:"commit,omitzero"`

	shipped *Release // the stored release, if this is a copy of it with settings applied
}

// Instance is one addressable copy of an app.
type Instance struct {
	Name name.Instance `json:"-"`
	// ID names the instance's data and logs. An instance that is created later with the
	// same name has another ID, unless it was told to reuse the data.
	ID      name.ID      `json:"id"`
	Channel name.Channel `json:"channel"`
	Hosts   []name.Route `json:"hosts,omitempty"` // besides those from the manifest
	// Created is in Unix milliseconds. Earlier events with this name belong to an earlier instance.
	Created int64 `json:"created,omitzero"`
	// Node is the instance's owner in a cluster, and is zero on a standalone node.
	// Epoch rises whenever the owner changes.
	Node  name.ID `json:"node,omitzero"`
	Epoch uint64  `json:"epoch,omitzero"`
	// SealedToken is the instance's token, sealed for its owner. It is nil unless that is a worker. [Tx.PutInstance] sets it.
	SealedToken *SealedToken `json:"sealed_token,omitzero"`
	// Expires, unless zero, marks the instance as a preview that is removed at this time, in Unix milliseconds.
	Expires int64 `json:"expires,omitzero"`

	// MadeFor, unless empty, says that the node created this instance as a dependency, and names
	// the dependent app. The instance is removed together with that app's instance of the same
	// local name. ForPreview says that the dependent instance is a preview.
	MadeFor    name.App `json:"made_for,omitzero"`
	ForPreview bool     `json:"for_preview,omitzero"`
	// Reused says that the instance took over a removed instance's data. The
	// dependencies that are created for it then do the same.
	Reused  bool `json:"reused,omitzero"`
	Stopped bool `json:"stopped,omitzero"`
	// Answered has the kinds of scanners' paths that the instance has answered with success.
	Answered robots.Probes `json:"answered,omitzero"`
}

// IsPreview reports whether the instance is a preview, or was made for one.
func (i *Instance) IsPreview() bool { return i.Expires != 0 || i.ForPreview }

// Existed reports whether the instance had been created by the given time.
func (i *Instance) Existed(then time.Time) bool { return then.UnixMilli() >= i.Created }

// OwnsChannel reports whether the instance is a deployed preview, which has a channel to itself.
func (i *Instance) OwnsChannel() bool { return i.Expires != 0 }

// Numbering is the state from which an app's next release is numbered. It survives the pruning of releases.
type Numbering struct {
	Last         name.Release `json:"last"`
	LastHold     name.Release `json:"last_hold,omitzero"`
	LastDataHold name.Release `json:"last_data_hold,omitzero"`
	// Abandoned lists releases that were built for previews which have since been
	// removed. They are deleted once nothing uses them.
	Abandoned []name.Release `json:"abandoned,omitempty"`
}

// Secrets are the sealed values of `torpor env` for an app or an instance.
type Secrets struct {
	Version name.ID `json:"version,omitzero"` // changes with Live
	Live    []byte  `json:"live,omitempty"`
	Staged  []byte  `json:"staged,omitempty"` // if not nil, replaces Live at the next deploy
	// StagedFor is the release whose promotion made the values live, if a promotion did.
	StagedFor name.Release `json:"staged_for,omitzero"`
	// Earlier lists the previous values of Live, newest first, for instances to fall back on.
	Earlier []EarlierSecrets `json:"earlier,omitempty"`
	// Readers lists, in order, the workers that can open the values. [Catalog.Update] keeps it current.
	Readers []name.ID `json:"readers,omitempty"`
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

// At returns the values of a version. If that version is no longer kept, it returns the live values.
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

// Tombstone records the data that a removed instance has left behind.
type Tombstone struct {
	Instance name.Instance `json:"instance"`
	ID       name.ID       `json:"id"`
	Removed  time.Time     `json:"removed"`
	// Node is the node that has the data, and Epoch is the instance's last epoch.
	Node  name.ID `json:"node,omitzero"`
	Epoch uint64  `json:"epoch,omitzero"`
	// Delete says that the data is to be deleted. The tombstone is removed afterwards.
	Delete bool `json:"delete,omitzero"`
}

// Resolved is an instance together with everything that decides what it runs.
type Resolved struct {
	*Instance
	Release    *Release // the installed release or, in a result of [Catalog.As], a launch's release
	AppSecrets Secrets  // for a preview, the secrets of the app's previews
	OwnSecrets Secrets
}

// Version returns what is installed.
func (r Resolved) Version() rollout.Version {
	return rollout.Version{Release: r.Release.Number, AppSecrets: r.AppSecrets.Version, InstanceSecrets: r.OwnSecrets.Version}
}

// ExpectedProbes returns the kinds of scanners' paths that an instance has answered, or is likely to with its present release.
func (r Resolved) ExpectedProbes() robots.Probes {
	return r.Answered | r.Release.Answers | r.Release.Manifest.NamedProbes()
}
