package keys

import (
	"bytes"
	"crypto/ed25519"
	"io"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"
)

// encrypt encrypts for the recipients, and for some nodes. A node is addressed by the Ed25519 key
// that its peers know it by, so something can be left for a node that is away.
func encrypt(plain []byte, nodes []ed25519.PublicKey, recipients ...age.Recipient) ([]byte, error) {
	for _, node := range nodes {
		key, err := ssh.NewPublicKey(node)
		if err != nil {
			return nil, err
		}
		recipient, err := agessh.NewEd25519Recipient(key)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, recipient)
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(plain); err != nil {
		return nil, err
	}
	err = w.Close()
	return sealed.Bytes(), err
}

// identityOf returns the identity that opens what [encrypt] has addressed to a node.
func identityOf(node ed25519.PrivateKey) (age.Identity, error) {
	return agessh.NewEd25519Identity(node)
}

func decrypt(sealed []byte, identities ...age.Identity) ([]byte, error) {
	r, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
