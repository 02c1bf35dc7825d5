package keys

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"regexp"
	"strings"
)

const (
	recoveryPrefix   = "TORPOR-RECOVERY-"
	recoverySize     = 32
	recoveryChecksum = 3 // bytes; they distinguish a mistyped key from another node's key
)

var recoveryPattern = regexp.MustCompile(recoveryPrefix + "([A-Z0-9]+)")

// RecoveryKey seals the copy of a node's own state that is kept in a bucket. The zero value means no key.
type RecoveryKey struct{ secret [recoverySize]byte }

// NewRecoveryKey returns a random key.
func NewRecoveryKey() (k RecoveryKey) {
	_, _ = rand.Read(k.secret[:]) // It never fails.
	return k
}

// IsZero reports whether k is no key.
func (k RecoveryKey) IsZero() bool { return k == RecoveryKey{} }

// Vault returns the key's vault for a purpose.
func (k RecoveryKey) Vault(purpose string) Vault { return newVault(k.secret[:], purpose) }

// Text returns the key as one word, for its owner to keep.
func (k RecoveryKey) Text() string {
	sum := sha256.Sum256(k.secret[:])
	return recoveryPrefix + base32.StdEncoding.EncodeToString(append(k.secret[:], sum[:recoveryChecksum]...))
}

// MarshalText implements [encoding.TextMarshaler].
func (k RecoveryKey) MarshalText() ([]byte, error) { return []byte(k.Text()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *RecoveryKey) UnmarshalText(text []byte) (err error) {
	*k, err = ParseRecoveryKey(string(text))
	return err
}

// ParseRecoveryKey finds the single key in a text. It skips comments that begin with #, and any
// other words, such as a password manager's labels. No error quotes the text.
func ParseRecoveryKey(text string) (k RecoveryKey, _ error) {
	found := ""
	for line := range strings.Lines(strings.ToUpper(text)) {
		line, _, _ = strings.Cut(line, "#")
		for _, match := range recoveryPattern.FindAllStringSubmatch(line, -1) {
			if found != "" && found != match[1] {
				return k, errors.New("it holds several recovery keys: leave only the latest of the node that you want")
			}
			found = match[1]
		}
	}
	if found == "" {
		return k, errors.New("it holds no recovery key: give what `torpor keys export-recovery` printed, which has a line that begins " + recoveryPrefix)
	}
	decoded, err := base32.StdEncoding.DecodeString(found)
	copy(k.secret[:], decoded)
	sum := sha256.Sum256(k.secret[:])
	if err != nil || len(decoded) != recoverySize+recoveryChecksum || !bytes.Equal(decoded[recoverySize:], sum[:recoveryChecksum]) {
		return RecoveryKey{}, errors.New("its recovery key is mistyped or cut short: copy it again, on one line")
	}
	return k, nil
}
