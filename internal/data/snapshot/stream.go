package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
)

// maxMarks bounds how many changes of data version a stream remembers.
const maxMarks = 16

// Stream describes the changes to the data during one period awake.
type Stream struct {
	Entry
	// Deltas says that a [Log] wrote the stream. Otherwise the stream has format 1,
	// which package walstreamv1 reads.
	Deltas bool      `json:"deltas,omitzero"`
	Base   name.ID   `json:"base,omitzero"`   // the copy that the stream starts from, which is kept as long as the stream
	Until  time.Time `json:"until,omitzero"`  // when a whole copy or stream superseded this stream
	Marks  []mark    `json:"marks,omitempty"` // oldest first
}

// mark gives the version of a stream's data from some time on.
type mark struct {
	At          time.Time           `json:"at"`
	DataVersion rollout.DataVersion `json:"imprint"`
}

// dataVersionAt returns the data version at a time. A zero time means the stream's end.
func (s Stream) dataVersionAt(at time.Time) rollout.DataVersion {
	for _, m := range slices.Backward(s.Marks) {
		if at.IsZero() || !m.At.After(at) {
			return m.DataVersion
		}
	}
	return s.DataVersion
}

func (s Stream) prefix() string { return fmt.Sprintf("e%d/streams/%s/", s.Epoch, s.ID) }

// Streams returns the streams, oldest first.
func (r *Repo) Streams() []Stream { return slices.Clone(r.head.Streams) }

// StreamPrefix returns where in the bucket a stream's objects are.
func (r *Repo) StreamPrefix(s Stream) string { return r.prefix + s.prefix() }

// ChunkPrefix returns what comes before a chunk's hash in its key.
func (r *Repo) ChunkPrefix() string { return r.prefix + chunkKey("") }

// Mark records the version of a stream's data from now on.
func (r *Repo) Mark(ctx context.Context, id name.ID, dataVersion rollout.DataVersion) error {
	at := slices.IndexFunc(r.head.Streams, func(s Stream) bool { return s.ID == id })
	if at < 0 {
		return fmt.Errorf("%s no longer lists the stream %s", r.bucket, id)
	}
	return r.update(ctx, func(h *head) {
		s := &h.Streams[at]
		s.Marks = append(slices.Clip(s.Marks), mark{At: time.Now().UTC(), DataVersion: dataVersion})
		if len(s.Marks) > maxMarks { // Fold the oldest mark into the stream's initial version, which must then be safe for both.
			s.DataVersion, s.Marks = s.DataVersion.Either(s.Marks[0].DataVersion), s.Marks[1:]
		}
	})
}

// lastAsleep returns the copy that a new stream would start from, or zero if there is none.
func (h *head) lastAsleep() name.ID {
	for _, c := range slices.Backward(h.Copies) {
		if c.Kind == Asleep && c.Seq != 0 {
			return c.ID
		}
	}
	return 0
}

func (h *head) isBase(c Copy) bool {
	return slices.ContainsFunc(h.Streams, func(s Stream) bool { return s.Base == c.ID })
}

// baseFiles returns the files of a stream's base copy. A zero base has no files.
func (r *Repo) baseFiles(ctx context.Context, base name.ID) ([]File, error) {
	if base == 0 {
		return nil, nil
	}
	at := slices.IndexFunc(r.head.Copies, func(c Copy) bool { return c.ID == base })
	if at < 0 {
		return nil, r.damaged("head", fmt.Errorf("it lacks the copy %s, which a stream starts from", base))
	}
	return r.filesOf(ctx, r.head.Copies[at])
}
