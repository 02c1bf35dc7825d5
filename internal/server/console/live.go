package console

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/quiesce"
	"github.com/torpor-host/torpor/internal/store/logs"
)

const (
	// An open page is rendered again after redrawPause. If rendering is slow, the
	// pause is redrawRest times as long as the rendering took.
	redrawPause = time.Second
	redrawRest  = 9
	// A browser that reads nothing for writeTimeout is disconnected. It reconnects if it can.
	writeTimeout = 10 * time.Second
	heartbeat    = 20 * time.Second
	sessionPoll  = time.Second
	// These limit the open pages of one caller, and of all callers together.
	maxOwnStreams, maxStreams = 16, 128

	// A page begins with logLines lines of a log, and then gets at most that many after each logPause.
	logLines = 200
	logPause = 100 * time.Millisecond
)

// drawer fetches what a page shows.
type drawer func(*visit) (picture, error)

// page serves a page or, to its script, the stream that keeps it current.
func (c *Console) page(draw drawer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, err := c.visitOf(r)
		switch {
		case r.Header.Get("Accept") == "text/event-stream":
			c.stream(w, r, draw)
		case err != nil:
			http.Redirect(w, r, root+"/sign-in", http.StatusSeeOther)
		default:
			p, err := draw(v)
			v.answer(w, http.StatusOK, p, err)
		}
	})
}

// answer sends a page, or the error that came of drawing it.
func (v *visit) answer(w http.ResponseWriter, status int, p picture, err error) {
	quiesce.StepAside(v.Context())                                                  // A slow browser must not hold up an upgrade.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)) // It may be closed.
	if err != nil {
		showError(w, v, err)
	} else {
		show(w, status, p)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
}

// streams counts the pages that are open.
type streams struct {
	mu    sync.Mutex
	open  map[string]int // by caller
	total int
}

func (s *streams) enter(caller string) (leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[caller] >= maxOwnStreams || s.total >= maxStreams {
		return nil, fault.TooMany.Errorf("too many pages are open")
	}
	if s.open == nil {
		s.open = make(map[string]int)
	}
	s.open[caller]++
	s.total++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.total--
		s.open[caller]--
		if s.open[caller] == 0 {
			delete(s.open, caller)
		}
	}, nil
}

// stream keeps an open page current. It only reads from the node, so a slow browser delays nothing else.
func (c *Console) stream(w http.ResponseWriter, r *http.Request, draw drawer) {
	out := &events{w: w}
	v, err := c.visitOf(r)
	if err != nil {
		_ = send(out, "signed-out", true) // If this fails, the browser has gone.
		return
	}
	leave, err := c.streams.enter(v.Caller.Name)
	if err != nil {
		showError(w, v, err)
		return
	}
	defer leave()
	quiesce.Interruptible(r.Context())
	ctx, cancel := context.WithCancel(r.Context())
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	following.Go(func() {
		defer cancel()
		if c.sessionEnds(ctx, r) {
			_ = send(out, "signed-out", true) // If this fails, the browser has gone.
		}
	})
	follow := sync.Once{}
	c.redraw(r.WithContext(ctx), out, draw, func(n name.Instance) {
		follow.Do(func() { following.Go(func() { followLog(ctx, v, n, out) }) })
	})
}

// sessionEnds waits until a request's session or ctx has ended. It returns true if the session has.
func (c *Console) sessionEnds(ctx context.Context, r *http.Request) bool {
	for tick := time.Tick(sessionPoll); ; {
		select {
		case <-ctx.Done():
			return false
		case <-tick:
		}
		if _, err := c.visitOf(r); err != nil {
			return true
		}
	}
}

// redraw sends a page each time that it changes, until the request or its session ends.
func (c *Console) redraw(r *http.Request, out *events, draw drawer, follow func(name.Instance)) {
	var last template.HTML
	for sent := time.Now(); ; {
		began, acted := time.Now(), c.actions.next()
		v, err := c.visitOf(r)
		if err != nil {
			_ = send(out, "signed-out", true) // If this fails, the browser has gone.
			return
		}
		p, err := draw(v)
		if err != nil {
			p = errorPage(v, err)
		}
		main, err := p.main()
		if err != nil || r.Context().Err() != nil {
			return
		}
		if main != last || time.Since(sent) > heartbeat {
			last, sent = main, time.Now()
			if send(out, "page", main) != nil {
				return
			}
		}
		if n := p.frame().Logs; n != "" {
			follow(n)
		}
		select {
		case <-r.Context().Done():
			return
		case <-acted:
		case <-time.After(max(redrawPause, redrawRest*time.Since(began))):
		}
	}
}

// logLine is a line of a log as the script receives it. The script inserts it only as text, never as HTML.
type logLine struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
	Own  bool      `json:"own"` // torpor wrote it
}

// followLog sends an instance's log to a page. It starts again whenever the log
// ends, as it does when the instance moves.
func followLog(ctx context.Context, v *visit, n name.Instance, out *events) {
	for ctx.Err() == nil && send(out, "log-begins", true) == nil {
		var recent recentLines
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_ = v.node.Logs(ctx, n, types.LogQuery{Last: logLines, Follow: true}, recent.add) // If the instance's node does not answer, the page says so.
		}()
		for open := true; open; {
			select {
			case <-ended:
				open = false
			case <-time.After(logPause):
			}
			if lines := recent.take(); len(lines) > 0 {
				_ = send(out, "log", lines) // The next redraw fails too, and ends ctx.
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(redrawPause):
		}
	}
}

// recentLines holds the latest lines that have not been sent. It keeps at most
// logLines, because an app can print faster than a browser reads.
type recentLines struct {
	mu      sync.Mutex
	lines   []logLine
	skipped int // how many earlier lines were dropped
}

func (r *recentLines) add(l logs.Line) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.lines) == logLines {
		r.lines, r.skipped = r.lines[1:], r.skipped+1
	}
	r.lines = append(r.lines, logLine{At: l.At, Text: human.Printable(human.Colourless(l.Text)), Own: l.Source == logs.Node})
	return nil
}

func (r *recentLines) take() []logLine {
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := r.lines
	if r.skipped > 0 {
		text := human.Count(r.skipped, "line", "lines") + " came too fast to show; `torpor logs` has them"
		lines = slices.Insert(lines, 0, logLine{At: lines[0].At, Text: text, Own: true})
	}
	r.lines, r.skipped = nil, 0
	return lines
}

// events writes server-sent events, from any goroutine.
type events struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	begun bool
	err   error
}

func send[T any](e *events, kind string, data T) error {
	var text bytes.Buffer
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(data); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err != nil {
		return e.err
	}
	if !e.begun {
		e.begun = true
		e.w.Header().Set("Content-Type", "text/event-stream")
		e.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // If it is closed, the write says so.
	_, e.err = fmt.Fprintf(e.w, "retry: 1000\nevent: %s\ndata: %s\n", kind, text.Bytes())
	if e.err == nil {
		e.err = control.Flush()
	}
	_ = control.SetWriteDeadline(time.Time{})
	return e.err
}
