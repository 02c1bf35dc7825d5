package edge

import (
	"bytes"
	_ "embed"
	"errors"
	"html/template"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

// defaultRetry is the Retry-After, in seconds, of a refusal with no known end.
const defaultRetry = 5

const ignoredReason = "ignored"

// answer is a response from torpor itself, not from the app. It reveals nothing
// about the app's output or the node.
type answer struct {
	status      int
	reason      string
	text        string
	body        string // if not empty, sent verbatim instead of text
	retryAfter  int    // in seconds
	reloadAfter int    // in seconds; zero if a browser is to stay on the page
}

var (
	healthy      = answer{status: http.StatusOK, reason: "health", text: "ok"}
	badRequest   = answer{status: http.StatusBadRequest, reason: "bad-request", text: "The request is malformed or incomplete."}
	unknownHost  = answer{status: http.StatusNotFound, reason: "unknown-host", text: "No app has this host name."}
	notFound     = answer{status: http.StatusNotFound, reason: "not-found", text: "There is no such file."}
	notAllowed   = answer{status: http.StatusMethodNotAllowed, reason: "method", text: "Files can only be read."}
	toHTTPS      = answer{status: http.StatusPermanentRedirect, reason: "https", text: "This app is served over HTTPS."}
	needsHTTPS   = answer{status: http.StatusForbidden, reason: "https", text: "The API is served only over HTTPS."}
	noPassword   = answer{status: http.StatusUnauthorized, reason: "auth", text: "This app needs a user name and a password."}
	wrongAddress = answer{status: http.StatusForbidden, reason: "address", text: "This app is not open to your address."}
	tooFast      = answer{status: http.StatusTooManyRequests, reason: "rate", text: "There have been too many requests. Try again shortly."}
	brokenOff    = answer{status: http.StatusBadGateway, reason: "upstream", text: "The app broke off the request."}
	overShare    = answer{
		status: http.StatusServiceUnavailable, reason: string(gate.Overloaded), retryAfter: defaultRetry,
		text: "This app has too many requests open.",
	}
	waking = answer{
		status: http.StatusServiceUnavailable, reason: "waking", retryAfter: defaultRetry, reloadAfter: 1,
		text: "This app is waking up. The page will load by itself in a moment.",
	}
)

var refusalTexts = map[gate.Reason]string{
	gate.Down:        "This app is down.",
	gate.NoEtcd:      "This app is paused, because its node cannot reach the cluster's etcd.",
	gate.NotDurable:  "The app has handled this request, but its data could not be stored safely in time. Any change may or may not last.",
	gate.Overloaded:  "Too many requests are waiting for this app.",
	gate.Stopped:     "This app has been stopped.",
	gate.WakeFailed:  "This app could not be started.",
	gate.WakeOff:     "This app is asleep, and waking is turned off.",
	gate.WakeTimeout: "This app took too long to start.",
}

// answerTo returns what a visitor is told about err.
func answerTo(err error) *answer {
	refusal, refused := errors.AsType[*gate.Refusal](err)
	switch {
	case refused:
	case errors.Is(err, proxy.ErrOverloaded):
		refusal = &gate.Refusal{Reason: gate.Overloaded}
	case errors.Is(err, errShowPage):
		return &waking
	case errors.Is(err, proxy.ErrBadRequest):
		return &badRequest
	default:
		return &brokenOff
	}
	a := &answer{
		status: http.StatusServiceUnavailable, reason: string(refusal.Reason),
		text: refusalTexts[refusal.Reason], retryAfter: defaultRetry,
	}
	if !refusal.RetryAt.IsZero() {
		a.retryAfter = wholeSeconds(time.Until(refusal.RetryAt))
	}
	return a
}

func wholeSeconds(d time.Duration) int { return max(1, int(math.Ceil(d.Seconds()))) }

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Parse(pageSource))

type pageData struct {
	Title, Text string
	Reload      int // as [answer.reloadAfter]
}

// write sends the answer. If ownPage is not nil, it is the app's custom page, and replaces torpor's.
func (a *answer) write(w http.ResponseWriter, r *http.Request, ownPage []byte) {
	h := w.Header()
	h.Set(proxy.ReasonHeader, a.reason)
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Type", "text/plain; charset=utf-8")
	if a.retryAfter > 0 {
		h.Set("Retry-After", strconv.Itoa(a.retryAfter))
	}
	var body bytes.Buffer
	switch {
	case a.body != "":
		body.WriteString(a.body)
	case ownPage != nil:
		h.Set("Content-Type", "text/html; charset=utf-8")
		body = *bytes.NewBuffer(ownPage)
		if a.reloadAfter > 0 {
			h.Set("Refresh", strconv.Itoa(a.reloadAfter))
		}
	case acceptsHTML(r):
		h.Set("Content-Type", "text/html; charset=utf-8")
		data := pageData{Title: http.StatusText(a.status), Text: a.text, Reload: a.reloadAfter}
		if a.reason == waking.reason {
			data.Title = "Waking up"
		}
		if err := page.Execute(&body, data); err != nil {
			panic(err) // The template and its data are ours.
		}
	default:
		body.WriteString(a.text + "\n")
	}
	h.Set("Content-Length", strconv.Itoa(body.Len()))
	w.WriteHeader(a.status)
	_, _ = w.Write(body.Bytes()) // If the visitor has gone, there is nobody to tell.
}
