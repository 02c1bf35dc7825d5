package edge

import (
	"bufio"
	"bytes"
	"net/http"
	"net/textproto"
	"testing"
)

// FuzzHead checks that the scanner agrees with the standard library, wherever a read ends.
func FuzzHead(f *testing.F) {
	for _, fields := range []string{
		"Content-Length: 1\r\n\r\nTransfer-Encoding: chunked\r\n",
		"content-length:1\nX:\n \nTRANSFER-ENCODING:chunked\n\n",
		"X-Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
	} {
		f.Add([]byte("POST / HTTP/1.1\r\n"+fields), uint(25))
	}
	f.Fuzz(func(t *testing.T, request []byte, cut uint) {
		if _, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(request))); err != nil {
			return
		}
		lines := textproto.NewReader(bufio.NewReader(bytes.NewReader(request)))
		_, _ = lines.ReadLine()
		want, _ := lines.ReadMIMEHeader()
		var h headScanner
		cut %= uint(len(request))
		h.scan(request[:cut])
		h.scan(request[cut:])
		if !h.ended || h.hasLength != (want["Content-Length"] != nil) || h.hasEncoding != (want["Transfer-Encoding"] != nil) {
			t.Errorf("got %+v from %q", h, request)
		}
	})
}
