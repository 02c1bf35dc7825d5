package keys

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"slices"

	"filippo.io/age"
)

// Each function in this file takes a callback that saves a key file, and uses a new
// key only after the save has succeeded. Calls must not overlap.

// RotateSealing seals with a new key from now on. The old ones still unseal.
func (k *Keys) RotateSealing(save func([]byte) error) error {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	identities := append([]*age.X25519Identity{identity}, k.identities()...)
	if err := saveKeys(save, identities, k.token); err != nil {
		return err
	}
	k.sealing.Store(&identities)
	return nil
}

// DropRetired deletes the old sealing keys from the file. They stay in memory, because a
// launch that is being prepared may still have secrets that they sealed.
func (k *Keys) DropRetired(save func([]byte) error) error {
	return saveKeys(save, k.identities()[:1], k.token)
}

// RotateTokens saves a new key for instances' tokens. The key takes effect at the next [Parse].
func (k *Keys) RotateTokens(save func([]byte) error) error {
	return saveKeys(save, k.identities(), newTokenKey())
}

func newTokenKey() []byte {
	key := make([]byte, tokenKeySize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

func saveKeys(save func([]byte) error, identities []*age.X25519Identity, token []byte) error {
	s := stored{Sealing: identities[0].String(), Token: token}
	for _, retired := range identities[1:] {
		s.Retired = append(s.Retired, retired.String())
	}
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return save(content)
}

// Rotate signs with a new key from now on. The old ones still verify. It needs no old private key.
func (r *Root) Rotate(savePublic, savePrivate func([]byte) error) error {
	private, _, err := GenerateRoot()
	if err != nil {
		return err
	}
	key, err := parsePrivate(private)
	if err != nil {
		return err
	}
	next := rootKeys{private: key, trusted: append(slices.Clip(r.keys.Load().trusted), key.Public().(ed25519.PublicKey))}
	if err := savePublic(encodePublic(next.trusted...)); err != nil {
		return err
	}
	if err := savePrivate(private); err != nil {
		return err
	}
	r.keys.Store(&next)
	return nil
}

// DistrustRetired stops trusting every key except the one that signs. Call it after [Root.Rotate].
func (r *Root) DistrustRetired(savePublic func([]byte) error) error {
	private := r.keys.Load().private
	next := rootKeys{private: private, trusted: []ed25519.PublicKey{private.Public().(ed25519.PublicKey)}}
	if err := savePublic(encodePublic(next.trusted...)); err != nil {
		return err
	}
	r.keys.Store(&next)
	return nil
}
