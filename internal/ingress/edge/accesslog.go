package edge

import (
	"bufio"
	"cmp"
	"net"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/ingress/accesslog"
)

// recorder notes what the access log needs of a response.
type recorder struct {
	http.ResponseWriter
	began  time.Time
	status int
	bytes  int64
}

func (w *recorder) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *recorder) Write(p []byte) (int, error) {
	if w.status == 0 {
		w.status = http.StatusOK
	}
	n, err := w.ResponseWriter.Write(p)
	w.bytes += int64(n)
	return n, err
}

func (w *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.status = http.StatusSwitchingProtocols
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *recorder) Flush()                      { w.ResponseWriter.(http.Flusher).Flush() }
func (w *recorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// record adds a request that has ended, in whatever way, to the access log.
func (s *Server) record(r *request, w *recorder) {
	e := &accesslog.Entry{
		At: w.began.UTC(), Client: r.origin.Client, User: r.user, Scheme: r.origin.Scheme, Host: r.Host,
		Method: r.Method, Path: r.URL.EscapedPath(), Protocol: r.Proto, UserAgent: r.UserAgent(),
		Instance: r.instance, Status: w.status, Reason: r.reason, Cause: r.cause, Bytes: w.bytes, MS: milliseconds(time.Since(w.began)),
	}
	if r.exchange != nil {
		e.WaitedMS = milliseconds(r.exchange.Waited)
		e.Reason, e.Cause = cmp.Or(e.Reason, r.exchange.Reason), cmp.Or(e.Cause, r.exchange.Cause)
	}
	s.cfg.AccessLog.Add(e)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
