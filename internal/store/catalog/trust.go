package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Trust decides which signed records a catalog accepts: releases, pointers, retries, tokens, nodes and
// invitations. A record that is not trusted is logged and ignored, and the record before it stays in force.
// In a cluster, package cached has verified a signature of the whole catalog before a record gets this far.
type Trust struct {
	Root Root
	// Sealer is needed only to update the catalog of a cluster that has workers.
	Sealer Sealer
	// Seen holds the pointers that this node has accepted before.
	Seen map[name.App]rollout.AppState
	Log  *slog.Logger
}

// Root signs and verifies.
type Root interface {
	Sign(message []byte) ([]byte, error)
	Verify(message, signature []byte) bool
}

// envelope is the stored form of a signed record.
type envelope struct {
	Record    json.RawMessage `json:"record"`
	Signature []byte          `json:"signature"`
}

var (
	errUnsigned   = errors.New("it is not signed")
	errForged     = errors.New("no trusted key signed it")
	errReplayed   = errors.New("a later one has been seen")
	errMismatched = errors.New("the release that it was signed for is missing")
)

func isSigned(kind string) bool {
	return kind == kindRelease || kind == kindChannel || kind == kindRetry || kind == kindToken || kind == kindNode || kind == kindInvitation
}

// message returns the bytes to sign. They include the key, so that a signed
// record cannot be copied to another key.
func message(key string, record []byte) []byte {
	return slices.Concat([]byte("torpor catalog\x00"+key+"\x00"), record)
}

func (t Trust) sign(w Write) (_ []byte, err error) {
	signed := envelope{Record: w.Value}
	if signed.Signature, err = t.Root.Sign(message(w.Key, w.Value)); err != nil {
		return nil, err
	}
	return json.Marshal(signed)
}

// verify returns the record inside a signed one.
func (t Trust) verify(w Write) ([]byte, error) {
	var signed envelope
	switch err := json.Unmarshal(w.Value, &signed); {
	case err != nil || len(signed.Signature) == 0:
		return nil, errUnsigned
	case !t.Root.Verify(message(w.Key, signed.Record), signed.Signature):
		return nil, errForged
	}
	return signed.Record, nil
}

// open returns the record that a write carries, which is nil for a deletion.
// trusted is false if the record's signature is missing or wrong.
func (t Trust) open(kind string, w Write) (record []byte, trusted bool) {
	if !isSigned(kind) || w.Value == nil {
		return w.Value, true
	}
	record, err := t.verify(w)
	if err != nil {
		t.ignore(w.Key, err)
	}
	return record, err == nil
}

func (t Trust) ignore(key string, why error) {
	t.Log.Warn("a record in the catalog is ignored", "key", key, "because", why)
}

// Signed reports whether the catalog as a whole has a signature. Only a cluster's has.
func (c *Catalog) Signed() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.signed
}

// offered is a pointer with a valid signature, which has yet to be checked for replay and against its release.
type offered struct {
	app     name.App
	channel name.Channel
	rollout.Pointer
}

// admitPointers accepts or ignores the offered pointers. It runs at the end of a
// commit or of the first read, when all releases are in the mirror.
func (c *Catalog) admitPointers() {
	slices.SortFunc(c.offered, func(a, b offered) int { return cmp.Compare(a.Serial, b.Serial) })
	for _, p := range c.offered {
		a := c.app(p.app)
		switch release := a.releases[p.Release]; {
		case p.Serial == a.channels[p.channel].Serial:
		case p.Serial <= c.serials[p.app]:
			c.trust.ignore(key(kindChannel, p.app, string(p.channel)), errReplayed)
		case release == nil || release.ID != p.ReleaseID:
			c.trust.ignore(key(kindChannel, p.app, string(p.channel)), errMismatched)
		default:
			a.channels[p.channel] = p.Pointer
			c.serials[p.app] = p.Serial
			c.serial = max(c.serial, p.Serial)
		}
	}
	c.offered = nil
}
