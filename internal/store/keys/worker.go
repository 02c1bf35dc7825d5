package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"

	"filippo.io/age"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

const workerRemedy = "run this on a signing node, or give it an API token by setting TORPOR_URL and TORPOR_API_TOKEN"

// ErrWorker is the error of anything that a worker has no key for.
var ErrWorker = fault.Forbidden.Errorf("this node is a worker, and may not do that by itself, so nothing was changed: " + workerRemedy)

var errNotForWorker = fault.Forbidden.Errorf("this node is a worker, and can open only the secrets of its own instances: " + workerRemedy)

// worker is what [Keys] needs on a worker, besides the key file. The fields are set while the node starts.
type worker struct {
	identity    age.Identity // opens the secrets that have been sealed for this node
	sealedToken func(name.Instance, name.ID) *[sha256.Size]byte
}

// ForWorker returns the content of a new worker's key file. No key of k can be derived from it,
// so the worker has a handshake key, vaults and console sessions of its own.
func (k *Keys) ForWorker(node name.ID) ([]byte, error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored{Sealing: identity.String(), Token: k.workerKey(node), Worker: true})
}

func (k *Keys) workerKey(node name.ID) []byte {
	key, _ := hkdf.Key(sha256.New, k.token, nil, "torpor worker "+node.String(), tokenKeySize) // It cannot fail at this size.
	return key
}

// IsWorker reports whether these keys came from [Keys.ForWorker].
func (k *Keys) IsWorker() bool { return k.worker != nil }

// Receive lets a worker's keys open what has been sealed for it. node is the worker's own key. sealedToken
// returns the result of [Keys.SealToken] for an instance, or nil. Call Receive before the keys are shared.
func (k *Keys) Receive(node ed25519.PrivateKey, sealedToken func(name.Instance, name.ID) *[sha256.Size]byte) (err error) {
	k.worker.sealedToken = sealedToken
	k.worker.identity, err = identityOf(node)
	return err
}

// SealToken encrypts an instance's token for a worker, so that the token stays the same there. The
// worker's own MAC of the instance is the pad. That MAC never encrypts anything else.
func (k *Keys) SealToken(worker name.ID, instance name.Instance, id name.ID) (sealed [sha256.Size]byte) {
	mac := tokenMAC(k.token, instance, id)
	pad := tokenMAC(k.workerKey(worker), instance, id)
	subtle.XORBytes(sealed[:], mac[:], pad[:])
	return sealed
}

// unsealToken is the inverse of [Keys.SealToken]. For an instance that is not the worker's,
// it returns a value that no other node accepts.
func (w *worker) unsealToken(pad [sha256.Size]byte, instance name.Instance, id name.ID) [sha256.Size]byte {
	if w.sealedToken == nil {
		return pad
	}
	if sealed := w.sealedToken(instance, id); sealed != nil {
		subtle.XORBytes(pad[:], pad[:], sealed[:])
	}
	return pad
}
