package walstreamv1

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
)

const (
	format   = 1
	indexKey = "index"
	maxIndex = 32 << 20
)

type index struct {
	Format    int        `json:"format"`
	Histories []*history `json:"histories"`
}

// history is the states that the database at one path has had, oldest first.
type history struct {
	Path     []byte       `json:"path"`
	Mode     fs.FileMode  `json:"mode"`
	Owner    *runner.User `json:"owner,omitempty"`
	Segments []segment    `json:"segments"`
}

// segment turns its parent's state into a new state. A segment with no parts
// means that the database was deleted.
type segment struct {
	Seq    int      `json:"seq"`
	Parent int      `json:"parent,omitzero"` // zero if it has every page
	At     int64    `json:"at"`              // in Unix nanoseconds; it has no later commit
	Image  bool     `json:"image,omitzero"`  // its parts hold an image, and no pages
	Parts  []string `json:"parts,omitempty"`
}

// chain returns the segments that make up the state at a time, in the order to
// apply them. A zero time means the last state.
func (h *history) chain(at time.Time) (chain []segment) {
	for _, s := range slices.Backward(h.Segments) {
		if chain == nil && (at.IsZero() || !time.Unix(0, s.At).After(at)) || chain != nil && s.Seq == chain[0].Parent {
			chain = slices.Insert(chain, 0, s)
		}
	}
	return chain
}

func decodeIndex(packed []byte) (x index, _ error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return x, err
	}
	text, err := io.ReadAll(io.LimitReader(r, maxIndex+1))
	if err == nil {
		err = json.Unmarshal(text, &x)
	}
	if err == nil && x.Format != format {
		err = fmt.Errorf("it has the format %d, and this torpor reads %d: run a newer torpor", x.Format, format)
	}
	return x, err
}
