package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// Trust says whose releases, pointers, retries, tokens and nodes a catalog believes. One that
// it does not is logged and ignored, and the record before it stays in force.
type Trust struct {
	Root Root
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

// message includes the key, so that a record is good for one place only.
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
func (t Trust) open(kind string, w Write) (record []byte, believed bool) {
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

// SignAgain gives every record that a trusted key signed the present key's signature, and returns how many there are.
func (c *Catalog) SignAgain(ctx context.Context, tx *Tx) (count int, err error) {
	_, err = c.store.List(ctx, func(e Entry) error {
		if kind, _, _ := strings.Cut(e.Key, "/"); !isSigned(kind) {
			return nil
		}
		if record, err := c.trust.verify(e.Write); err == nil {
			tx.putSigned(e.Key, json.RawMessage(record))
			count++
		}
		return nil
	})
	return count, err
}

// offered is a verified pointer that has yet to be checked against what else is known.
type offered struct {
	app     name.App
	channel name.Channel
	rollout.Pointer
}

// admitPointers ends a commit or the first reading, when all releases are in.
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
