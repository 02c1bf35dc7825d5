package wire

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestMessagesAreReadOneAfterAnother(t *testing.T) {
	stream := slices.Concat(Post("a"), Get("a"), Response("200 OK", Page))
	r := NewReader(iotest.OneByteReader(bytes.NewReader(stream)))
	for _, want := range [][2]string{{"POST / HTTP/1.1", Form}, {"GET / HTTP/1.1", ""}, {"HTTP/1.1 200 OK", Page}} {
		first, body, err := r.Next()
		if got := [2]string{string(first), string(body)}; err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestUnreadableMessagesAreErrors(t *testing.T) {
	for _, rest := range []string{
		"Date: cut",
		"Content-Length: 5\r\n\r\ncut",
		"content-length: -1\r\n\r\n",
		"Content-Length: 99999999\r\n\r\n",
		"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
	} {
		if _, _, err := NewReader(strings.NewReader("HTTP/1.1 200 OK\r\n" + rest)).Next(); err == nil {
			t.Errorf("%q was accepted", rest)
		}
	}
}
