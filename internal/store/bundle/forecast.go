package bundle

import (
	"archive/tar"
	"fmt"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
)

// forecastFormat is the text of a forecast. It travels as the comment of a global header, which every tar program skips.
const forecastFormat = "torpor: %d entries, %d bytes, most entries in %q, most bytes in %q, ignored by %q"

// forecast opens a bundle, and says how large the rest is. With it a node refuses an upload that is over its limits
// at once, and not after most of it has been sent. The node still counts what really comes.
type forecast struct {
	files            int
	bytes            int64
	fullest, largest string // the paths at the top that have the most entries, and the most bytes
	ignoreFile       string // where the user can name what to leave out; empty if there is no such file
}

func forecastOf(c *contents) forecast {
	f := forecast{files: len(c.entries)}
	if !c.filter.all {
		f.ignoreFile = c.filter.ignoreFile()
	}
	files, bytes := make(map[string]int), make(map[string]int64)
	for _, e := range c.entries {
		top, _, _ := strings.Cut(e.path, "/")
		f.bytes += e.size
		files[top]++
		bytes[top] += e.size
		if files[top] > files[f.fullest] {
			f.fullest = top
		}
		if bytes[top] > bytes[f.largest] {
			f.largest = top
		}
	}
	return f
}

func (f forecast) header() *tar.Header {
	comment := fmt.Sprintf(forecastFormat, f.files, f.bytes, f.fullest, f.largest, f.ignoreFile)
	return &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": comment}}
}

// checkForecast refuses a global header that forecasts more than the limits allow. It accepts any other.
func checkForecast(h *tar.Header, limits Limits) error {
	var f forecast
	read, _ := fmt.Sscanf(h.PAXRecords["comment"], forecastFormat, &f.files, &f.bytes, &f.fullest, &f.largest, &f.ignoreFile)
	remedy := ""
	if f.ignoreFile != "" {
		remedy = fmt.Sprintf(": name what the app does not need in %.80s", f.ignoreFile)
	}
	switch {
	case read == 0:
	case f.files > limits.Files:
		return fault.Invalid.Errorf("the bundle passes the limit of %d files, directories and links: it has %d, with the most in %.80q%s",
			limits.Files, f.files, f.fullest, remedy)
	case f.bytes > limits.Bytes:
		return fault.Invalid.Errorf("the bundle passes the limit of %s unpacked: it has %s, with the most in %.80q%s",
			human.Bytes(limits.Bytes), human.Bytes(f.bytes), f.largest, remedy)
	}
	return nil
}
