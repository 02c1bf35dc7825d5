package wire

import "io"

const chunk = 256 << 10

// Pour writes size bytes, in large pieces.
func Pour(w io.Writer, size int64) error {
	for buffer := make([]byte, chunk); size > 0; size -= chunk {
		if _, err := w.Write(buffer[:min(size, chunk)]); err != nil {
			return err
		}
	}
	return nil
}

// Drain reads to the end, in large pieces, and returns how many bytes there were.
func Drain(r io.Reader) (int64, error) {
	// Discard's own ReadFrom, which reads little at a time, is hidden.
	return io.CopyBuffer(struct{ io.Writer }{io.Discard}, r, make([]byte, chunk))
}
