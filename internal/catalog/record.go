package catalog

import (
	"time"

	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/name"
)

// Records are immutable: a change replaces one. Their JSON is the stored form.

// Release is an app's files and manifest.
type Release struct {
	App      name.App           `json:"app"`
	Number   name.Release       `json:"number"`
	ID       name.ID            `json:"id"` // names its directory, which is made before it has a number
	Digest   string             `json:"digest"`
	Files    int                `json:"files"`
	Bytes    int64              `json:"bytes"`
	Created  time.Time          `json:"created"`
	Manifest *manifest.Manifest `json:"manifest"`
}

// Channel points to a release.
type Channel struct {
	Release name.Release `json:"release"`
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
}

// Secrets are the sealed values of `torpor env` for an app or an instance.
type Secrets struct {
	Version name.ID `json:"version,omitzero"` // changes with Live
	Live    []byte  `json:"live,omitempty"`
	Staged  []byte  `json:"staged,omitempty"` // if not nil, replaces Live at the next deploy
}

// Next returns the values that the next deploy will have.
func (s Secrets) Next() []byte {
	if s.Staged != nil {
		return s.Staged
	}
	return s.Live
}

// Leftover is the data of an instance that has been removed.
type Leftover struct {
	Instance name.Instance `json:"instance"`
	ID       name.ID       `json:"id"`
	Removed  time.Time     `json:"removed"`
	// Delete marks data that is to go; the record goes once it has.
	Delete bool `json:"delete,omitzero"`
}

// Resolved is an instance with all that decides what it runs.
type Resolved struct {
	*Instance
	Release    *Release // the installed one
	AppSecrets Secrets
	OwnSecrets Secrets
}

// EnvVersion changes whenever the secrets that the instance sees do.
func (r Resolved) EnvVersion() name.ID { return r.AppSecrets.Version ^ r.OwnSecrets.Version }
