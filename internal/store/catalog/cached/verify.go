package cached

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
)

// ErrTampered means that the origin has a newer signature than the copy, but not the records that were signed.
var ErrTampered = fault.Unavailable.Errorf("the cluster's catalog has records that no signing node wrote, " +
	"so this node waits for a signing node that is up to date to repair it")

// maxKeysLogged is how many of the keys of a forged change are logged.
const maxKeysLogged = 5

// trusts reports whether a key may sign the catalog that follows ours. That is the key that signed ours, or a
// successor that handover leads to. So a key that has been replaced signs nothing more, whoever has it.
func (s Signer) trusts(ours *statement, key ed25519.PublicKey, handover []byte) bool {
	isKnown := s.Root.Trusts
	if ours != nil {
		isKnown = func(k ed25519.PublicKey) bool { return k.Equal(ours.Key) }
	}
	if isKnown(key) {
		return true
	}
	h, err := keys.ParseHandover(handover)
	return err == nil && key.Equal(h.Current()) && h.DescendsFrom(isKnown)
}

// verify returns the part of the origin's changes that the copy is to take. That is nothing if they are forged or
// replayed. It returns an error if they prove that there is a later catalog, to which they do not lead.
func (f *follower) verify(ctx context.Context, entries []catalog.Entry, revision catalog.Revision) ([]catalog.Entry, error) {
	if f.ours == nil && !slices.ContainsFunc(entries, isSignature) {
		return entries, nil
	}
	changes, err := changesTo(ctx, f.copy, writesOf(entries))
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	theirs := parseStatement(valueIn(changes, catalog.SignatureKey))
	isGenuine := theirs != nil && f.signer.trusts(f.ours, theirs.Key, valueIn(changes, catalog.HandoverKey))
	switch {
	case f.ours == nil && !isGenuine:
		return nil, ErrTampered
	case f.ours == nil:
	case !isGenuine:
		f.ignore(changes, "no trusted key signed it")
		return nil, nil
	case f.ours.includes(theirs):
		f.ignore(changes, "a later one has been seen")
		return nil, nil
	case !theirs.includes(f.ours):
		return nil, errForked
	}
	d, err := digestAfter(ctx, f.copy, f.ours, changes)
	if err != nil {
		return nil, err
	}
	if d != theirs.Digest {
		return nil, ErrTampered
	}
	// No signature covers the entries' own revisions, so they are not kept.
	accepted := make([]catalog.Entry, len(changes))
	for n, c := range changes {
		accepted[n] = catalog.Entry{Write: c.Write, Revision: revision}
	}
	return accepted, nil
}

func isSignature(e catalog.Entry) bool { return e.Key == catalog.SignatureKey }

func writesOf(entries []catalog.Entry) []catalog.Write {
	writes := make([]catalog.Write, len(entries))
	for n, e := range entries {
		writes[n] = e.Write
	}
	return writes
}

func (f *follower) ignore(changes []change, why string) {
	var some []string
	for _, c := range changes[:min(len(changes), maxKeysLogged)] {
		some = append(some, fmt.Sprintf("%.100s", c.Key))
	}
	f.log.Warn("a change to the cluster's catalog is ignored", "records", len(changes), "keys", some, "because", why)
	f.Repair()
}

// VerifyEntry checks the listing of a cluster's catalog, which is to replace a node's own when the node enters
// that cluster. It sets the entries' revisions. The listing may be older than the node's catalog, as when the
// cluster has been founded anew from another node's copy.
func (s Signer) VerifyEntry(ctx context.Context, local Copy, entries []catalog.Entry, revision catalog.Revision) error {
	ours, err := signatureIn(ctx, local)
	if err != nil || ours == nil && !slices.ContainsFunc(entries, isSignature) {
		return err
	}
	var d digest
	var theirs *statement
	var handover []byte
	for n, e := range entries {
		entries[n].Revision = revision
		d.add(e.Write)
		switch e.Key {
		case catalog.SignatureKey:
			theirs = parseStatement(e.Value)
		case catalog.HandoverKey:
			handover = e.Value
		}
	}
	if theirs == nil || theirs.Digest != d || !theirs.Key.Equal(s.Root.Public()) && !s.trusts(ours, theirs.Key, handover) {
		return fault.Conflict.Errorf("it is not as a key that this node trusts has signed it")
	}
	return nil
}
