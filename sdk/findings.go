package sdk

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// errWorkPresent marks a refusal for work that is known to exist. Any other
// error means that the app cannot tell whether it has work.
var errWorkPresent = errors.New("there is work to do")

// findings is what one inspection has found.
type findings struct {
	deadline time.Time // the earliest; zero when nothing is due
	timers   int
	digests  [][]byte // one for each row
}

// add records a row, or returns why it refuses sleep.
func (f *findings) add(source string, row Row) error {
	switch row.State {
	case Waiting:
		if row.Due.IsZero() {
			return errors.New("it has no deadline")
		}
		if !row.Due.After(time.Now()) {
			return errWorkPresent
		}
		if f.deadline.IsZero() || row.Due.Before(f.deadline) {
			f.deadline = row.Due
		}
	case Working:
		return errWorkPresent
	case Finished:
	default:
		return errors.New("its state is unknown")
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %s", source, row.ID, row.Revision, row.State, row.Due.UTC().Format(time.RFC3339Nano)))
	f.digests = append(f.digests, sum[:])
	return nil
}

// generation returns a value that changes with the process, the drain or any
// row, but not with the order of the rows.
func (f *findings) generation(process string, d *drain) string {
	slices.SortFunc(f.digests, bytes.Compare)
	h := sha256.New()
	h.Write(fmt.Appendf(nil, "%q %q %d\n", process, d.owner, d.expires.UnixNano()))
	for _, digest := range f.digests {
		h.Write(digest)
	}
	return hex.EncodeToString(h.Sum(nil))
}
