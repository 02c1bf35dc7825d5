package stream

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/runner"
)

const (
	format   = 1
	indexKey = "index"
	maxIndex = 32 << 20

	// A segment of one level stands for fan of the level below, and so at first for a second,
	// then half a minute, a quarter of an hour and 7.5 hours of steady writing.
	fan      = 30
	topLevel = 3
)

// keptOfLevel is how many of the newest states of at least each level can be restored.
var keptOfLevel = [topLevel + 1]int{300, 120, 96, 30}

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

// segment makes a state out of its parent's. One with no parts says that the database was deleted.
type segment struct {
	Seq    int      `json:"seq"`
	Parent int      `json:"parent,omitzero"` // zero if it has every page
	Level  int      `json:"level,omitzero"`
	At     int64    `json:"at"`             // in Unix nanoseconds; it has no later commit
	Image  bool     `json:"image,omitzero"` // its parts hold an image, and no pages
	Parts  []string `json:"parts,omitempty"`
}

func (h *history) append(s segment, at time.Time) {
	if s.Seq, s.At = 1, at.UnixNano(); len(h.Segments) > 0 {
		s.Seq += h.Segments[len(h.Segments)-1].Seq
	}
	h.Segments = append(h.Segments, s)
}

// chain returns the segments that make the state at a time, or for zero the last, in the order to apply them.
func (h *history) chain(at time.Time) (chain []segment) {
	for _, s := range slices.Backward(h.Segments) {
		if chain == nil && (at.IsZero() || !time.Unix(0, s.At).After(at)) || chain != nil && s.Seq == chain[0].Parent {
			chain = slices.Insert(chain, 0, s)
		}
	}
	return chain
}

// thin drops the segments that no kept state needs, and returns their parts. The first state is always kept.
func (h *history) thin() (dropped []string) {
	var newer [topLevel + 1]int
	needed := map[int]bool{1: true}
	for _, s := range slices.Backward(h.Segments) {
		for level := range s.Level + 1 {
			if newer[level]++; newer[level] <= keptOfLevel[level] {
				needed[s.Seq] = true
			}
		}
		if needed[s.Seq] {
			needed[s.Parent] = true
		} else {
			dropped = append(dropped, s.Parts...)
		}
	}
	h.Segments = slices.DeleteFunc(h.Segments, func(s segment) bool { return !needed[s.Seq] })
	return dropped
}

// encode compresses, which also gives the index a checksum.
func (x index) encode() ([]byte, error) {
	x.Format = format
	text, err := json.Marshal(x)
	if err != nil {
		return nil, err
	} else if len(text) > maxIndex {
		return nil, errFull
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(text) // Close returns its error.
	err = w.Close()
	return packed.Bytes(), err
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
