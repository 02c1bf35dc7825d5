package name

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// ID distinguishes things that may share a name over time, such as launches, or a
// removed instance and a new one of the same name. Zero means none.
type ID uint64

// NewID returns a random ID. It is unique, not secret.
func NewID() ID { return ID(rand.Uint64N(1<<64-1) + 1) }

// ParseID is the inverse of [ID.String].
func ParseID(s string) (ID, error) {
	n, err := strconv.ParseUint(s, 16, 64)
	if err != nil || len(s) != 16 {
		return 0, fmt.Errorf("%q is not an id", s)
	}
	return ID(n), nil
}

func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// MarshalText writes the id as 16 hexadecimal digits.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText is the inverse of [ID.MarshalText].
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

// Release numbers one of an app's releases, from 1. Zero means none.
type Release uint32

// ParseRelease reads a release's name, such as "v7".
func ParseRelease(s string) (Release, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "v"), 10, 32)
	if err != nil || n == 0 {
		return 0, fault.Invalid.Errorf("%q is not a release: use a name like v7", s)
	}
	return Release(n), nil
}

func (r Release) String() string { return "v" + strconv.FormatUint(uint64(r), 10) }

// MarshalJSON writes the release's name, or null for none.
func (r Release) MarshalJSON() ([]byte, error) {
	if r == 0 {
		return []byte("null"), nil
	}
	return []byte(`"` + r.String() + `"`), nil
}

// UnmarshalText reads what [ParseRelease] does.
func (r *Release) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRelease(string(text))
	return err
}
