package snapshot

// Epoch returns the epoch of the latest writer.
func (r *Repo) Epoch() uint64 { return r.head.Epoch }
