package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/torpor-host/torpor/internal/name"
)

// lastAsleep returns the copy that a new stream would rest on, or zero if there is none.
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

// BaseChunks returns the hashes of chunks that last as long as a stream does, and
// that its databases may have too. It leaves out small files, which would save little.
func (r *Repo) BaseChunks(ctx context.Context, s Stream) (map[string]bool, error) {
	at := slices.IndexFunc(r.head.Copies, func(c Copy) bool { return c.ID == s.Base })
	if at < 0 {
		return nil, nil
	}
	files, err := r.filesOf(ctx, r.head.Copies[at])
	if errors.Is(err, ErrDamaged) { // The stream then stands alone.
		return nil, nil
	}
	return chunksOf(slices.DeleteFunc(files, func(f file) bool { return f.Size <= ChunkSize || f.Size%512 != 0 })), err
}

// ChunkPrefix returns what comes before a chunk's hash in its key.
func (r *Repo) ChunkPrefix() string { return r.prefix + chunkKey("") }
