package membership

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const (
	tokenPrefix = "torpor-join-"
	secretSize  = 24
)

var errMangled = fault.Invalid.Errorf("that is not a whole join token: copy all of what `torpor node token` prints")

// token is everything that a machine needs in order to join. Its text is the
// fields in order and then their checksum, in base64.
type token struct {
	fingerprint [sha256.Size]byte // of the inviting node's key
	secret      [secretSize]byte
	address     string // of the inviting node
}

func (t token) text() string {
	fields := slices.Concat(t.fingerprint[:], t.secret[:], []byte(t.address))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(fields, crc32.ChecksumIEEE(fields)))
}

func parseToken(text string) (t token, _ error) {
	text = strings.TrimSpace(text)
	fields, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, tokenPrefix))
	if err != nil || len(fields) <= sha256.Size+secretSize+crc32.Size {
		return t, errMangled
	}
	fields = fields[copy(t.fingerprint[:], fields):]
	fields = fields[copy(t.secret[:], fields):]
	t.address = string(fields[:len(fields)-crc32.Size])
	if t.text() != text {
		return token{}, errMangled
	}
	return t, nil
}

// CheckToken returns an error if a join token is incomplete or damaged. It contacts nothing.
func CheckToken(text string) error {
	_, err := parseToken(text)
	return err
}
