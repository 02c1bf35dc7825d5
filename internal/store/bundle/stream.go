package bundle

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"math"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// A stream may inflate to the size of its files' content, plus headerAllowance for each entry, plus slack.
// Without this limit, endless headers or padding would cost time and count against nothing.
const (
	headerAllowance = 8 << 10
	slack           = 1 << 20
	// endMarkerSize is the length of the zeros that end a tar stream.
	endMarkerSize = 1024
)

// stream reads a bundle's entries. All of its errors except [io.EOF] are [fault.Invalid].
type stream struct {
	limits   Limits // for the bundle's forecast
	inflated io.LimitedReader
	archive  *tar.Reader
	latest   *tar.Header // of the entry that next returned last
	top      *tar.Header // of the top directory; nil if the bundle has none
}

func openStream(r io.Reader, limits Limits) (*stream, error) {
	zipped, err := gzip.NewReader(bufio.NewReaderSize(r, 64<<10))
	if err != nil {
		return nil, corrupt(err)
	}
	zipped.Multistream(false) // BSD tar pads its output after the checksum.
	s := &stream{limits: limits, inflated: io.LimitedReader{R: zipped, N: slack}}
	s.archive = tar.NewReader(&s.inflated)
	return s, nil
}

// next returns the next entry below the top directory. It returns [io.EOF] only after the stream's
// checksum has been verified. A file's content must be read before the next call.
func (s *stream) next() (entry, error) {
	for {
		before := s.inflated.N
		h, err := s.archive.Next()
		switch {
		case errors.Is(err, io.EOF) && before-s.inflated.N >= endMarkerSize:
			return entry{}, s.finish()
		case err != nil:
			return entry{}, s.explain(err)
		case h.Typeflag == tar.TypeXGlobalHeader:
			if err := checkForecast(h, s.limits); err != nil {
				return entry{}, err
			}
			continue
		}
		e, err := entryOf(h)
		if err != nil {
			return entry{}, err
		}
		if e.path != "." {
			s.allow(headerAllowance)
			s.allow(e.size)
			s.latest = h
			return e, nil
		}
		s.top = h
	}
}

func (s *stream) allow(n int64) { s.inflated.N += min(n, math.MaxInt64-s.inflated.N) }

// Read reads the content of the latest entry.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.archive.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = s.explain(err)
	}
	return n, err
}

// finish reads up to the gzip checksum, and returns [io.EOF] if the checksum is right.
func (s *stream) finish() error {
	s.inflated.N = slack
	if _, err := io.Copy(io.Discard, &s.inflated); err != nil || s.inflated.N == 0 {
		return s.explain(err)
	}
	return io.EOF
}

func (s *stream) explain(err error) error {
	if s.inflated.N == 0 {
		return corrupt(errors.New("too much of it is headers or padding"))
	}
	return corrupt(err)
}

func corrupt(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Invalid.Errorf("the bundle is cut off: send it again")
	}
	return fault.Invalid.Errorf("the bundle is not a sound gzipped tar stream: %w", err)
}
