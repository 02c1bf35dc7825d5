package static

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

// encodings are the precompressed variants that may lie beside a file, best first.
var encodings = [...]struct{ name, suffix string }{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

// types adds what sites need to Go's own short list, for machines with no mime.types.
var types = map[string]string{
	".ico": "image/x-icon", ".map": "application/json", ".md": "text/markdown; charset=utf-8", ".mp3": "audio/mpeg", ".mp4": "video/mp4",
	".otf": "font/otf", ".ttf": "font/ttf", ".txt": "text/plain; charset=utf-8", ".webm": "video/webm",
	".webmanifest": "application/manifest+json", ".woff": "font/woff", ".woff2": "font/woff2",
}

// Header values that every response shares.
var (
	noCache        = []string{"no-cache"}
	noSniff        = []string{"nosniff"}
	byteRanges     = []string{"bytes"}
	varyByEncoding = []string{"Accept-Encoding"}
)

// send answers with a file, in the best encoding that there is. After an error it has written nothing.
func (s site) send(w http.ResponseWriter, req *http.Request, name string, status int) error {
	f, err := s.open(name)
	if err != nil {
		return err
	}
	defer f.close()
	h := w.Header()
	h["Content-Type"] = []string{typeOf(name, f)}
	h["X-Content-Type-Options"] = noSniff
	h["Vary"] = varyByEncoding
	h["Cache-Control"] = noCache
	if age := s.rule.MaxAge.Std(); age > 0 && name != s.rule.Fallback.Path() {
		h.Set("Cache-Control", "max-age="+strconv.Itoa(int(age/time.Second)))
	}
	if s.Release.Manifest.Access.IsRestricted() { // A shared cache in front would not apply the access rules.
		h.Set("Cache-Control", "private, "+h.Get("Cache-Control"))
	}
	if variant, encoding := s.openVariant(name, req.Header["Accept-Encoding"]); variant != nil {
		defer variant.close()
		f, h["Content-Encoding"] = variant, []string{encoding}
	}
	f.write(w, req, status)
	return nil
}

func typeOf(name string, f *file) string {
	extension := strings.ToLower(path.Ext(name))
	if known := types[extension]; known != "" {
		return known
	}
	if known := mime.TypeByExtension(extension); known != "" {
		return known
	}
	start := f.content
	if f.opened != nil {
		start = make([]byte, 512)
		n, _ := f.opened.ReadAt(start, 0) // A short read is fine, and sending the file meets any other error.
		start = start[:n]
	}
	// An uploaded file must not be served as HTML because of its content.
	if sniffed := http.DetectContentType(start); !strings.HasPrefix(sniffed, "text/") {
		return sniffed
	}
	return types[".txt"]
}

func (s site) openVariant(name string, accepted []string) (*file, string) {
	for _, e := range encodings {
		if accepts(accepted, e.name) {
			if f, err := s.open(name + e.suffix); err == nil {
				return f, e.name
			}
		}
	}
	return nil, ""
}

// accepts reports whether an Accept-Encoding header names an encoding, with a weight above zero.
func accepts(header []string, encoding string) bool {
	for _, line := range header {
		for item := range strings.SplitSeq(line, ",") {
			if name, weight, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), encoding) {
				_, q, weighted := strings.Cut(weight, "=")
				return !weighted || strings.Trim(q, "0. \t") != ""
			}
		}
	}
	return false
}

func (f *file) write(w http.ResponseWriter, req *http.Request, status int) {
	h := w.Header()
	if status == http.StatusOK {
		h["Etag"] = f.etag
		h["Last-Modified"] = f.lastModified
		h["Accept-Ranges"] = byteRanges
	}
	// A rollback brings back older files, so only an exactly equal time means unchanged.
	if since := req.Header["If-Modified-Since"]; since != nil && since[0] != f.lastModified[0] {
		delete(req.Header, "If-Modified-Since")
	}
	if status == http.StatusOK && isConditional(req.Header) {
		http.ServeContent(w, req, "", f.modified, f.reader())
		return
	}
	h["Content-Length"] = []string{strconv.FormatInt(f.size, 10)}
	w.WriteHeader(status)
	switch {
	case req.Method == http.MethodHead:
	case f.opened == nil:
		_, _ = w.Write(f.content) // If the visitor has gone, there is nobody to tell.
	default:
		_, _ = io.CopyN(w, f.opened, f.size) // The server breaks off a response that falls short.
	}
}

func isConditional(h http.Header) bool {
	return h["If-None-Match"] != nil || h["If-Modified-Since"] != nil || h["Range"] != nil || h["If-Match"] != nil || h["If-Unmodified-Since"] != nil
}

func (f *file) reader() io.ReadSeeker {
	if f.opened != nil {
		return f.opened
	}
	return bytes.NewReader(f.content)
}
