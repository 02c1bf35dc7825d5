package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/rpc"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

const (
	// relayHeader carries a [relayed] as JSON. Only the handler for calls from other nodes reads it.
	relayHeader = "Torpor-Relay"
	// maxHops is how often a call may be relayed, in case its instance keeps moving.
	maxHops         = 3
	maxRelayedLines = 256
	// maxRelayedDocument bounds an answer about one instance.
	maxRelayedDocument = 64 << 20
)

// relayed is what a node adds to a call that it passes to another node.
type relayed struct {
	Caller auth.Caller `json:"caller"`
	Hops   int         `json:"hops"`
}

type hopsKey struct{}

// serveRelayed answers a call that another node has authenticated and passed on. A worker's
// word on who the caller is counts for nothing, so its call must carry the caller's own token.
func (a *API) serveRelayed(w http.ResponseWriter, r *http.Request) {
	if rpc.WorkerOf(r.Context()) != 0 {
		a.serveFromWorker(w, r)
		return
	}
	var about relayed
	if err := json.Unmarshal([]byte(r.Header.Get(relayHeader)), &about); err != nil {
		problem.Of(fault.Invalid.Errorf("read %s: %w", relayHeader, err)).Write(w)
		return
	}
	a.mux.ServeHTTP(w, r.WithContext(context.WithValue(auth.WithCaller(r.Context(), about.Caller), hopsKey{}, about.Hops)))
}

// atOwner wraps a handler so that the node which owns the call's instance answers the call.
func (s server) atOwner(h handler) handler {
	return func(out *reply, in *request) error {
		owner, err := s.control.Lookup.Locate(in.Context(), in.instance)
		if err != nil {
			return err
		}
		if owner == 0 {
			return h(out, in)
		}
		return s.relay(out, in, owner)
	}
}

// atSeed wraps the handler of a promotion. If the promotion names a seed, the
// instance's owner must answer, because the seed was uploaded to that node.
func (s server) atSeed(h handler) handler {
	return func(out *reply, in *request) error {
		source, err := in.limited(maxBody)
		if err != nil {
			return err
		}
		text, err := io.ReadAll(source)
		if err != nil {
			return unreadable(err)
		}
		in.Body, in.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
		var p types.Promotion
		if json.Unmarshal(text, &p) != nil || p.Seed == 0 {
			return h(out, in)
		}
		return s.atOwner(h)(out, in)
	}
}

func (s server) relay(out *reply, in *request, owner name.ID) error {
	hops, _ := in.Context().Value(hopsKey{}).(int)
	if hops == 0 && s.control.Lookup.IsWorker() {
		return fmt.Errorf("%s is on another node: %w", in.instance, keys.ErrWorker)
	}
	if hops >= maxHops || s.control.Lookup.IsWorker() {
		return fault.Unavailable.Errorf("the nodes do not agree yet on who owns %s: try again in a moment", in.instance)
	}
	about, err := json.Marshal(relayed{Caller: in.caller, Hops: hops + 1})
	if err != nil {
		return err
	}
	return s.passOn(out, in, owner, http.Header{relayHeader: {string(about)}}, string(in.instance)+" is on another node")
}

// passOn has another node answer a call, which gets the given header. why explains an error in reaching that node.
func (s server) passOn(out *reply, in *request, to name.ID, header http.Header, why string) error {
	passed, err := in.copyWith(header)
	if err != nil {
		return err
	}
	if _, follow, _ := in.window(); follow {
		out.follow(in, true)
	}
	if in.ContentLength < 0 { // The body may never end. So the response must not wait for it, and the connection cannot be reused.
		out.w.Header().Set("Connection", "close")
		defer func() { _ = http.NewResponseController(out.w).SetReadDeadline(time.Now()) }()
	}
	resp, err := s.peers.Send(to, passed)
	if err != nil {
		return fmt.Errorf("%s: %w", why, err)
	}
	defer func() { _ = resp.Body.Close() }()
	return out.repeat(resp)
}

// copyWith returns a copy of the request to send to another node. It has no credential unless header does.
func (r *request) copyWith(header http.Header) (*http.Request, error) {
	passed, err := http.NewRequestWithContext(r.Context(), r.Method, r.URL.RequestURI(), http.NoBody)
	if err != nil {
		return nil, err
	}
	passed.Header = header
	passed.Trailer = r.Trailer
	for _, key := range []string{"Accept", "Content-Type", "If-None-Match"} {
		for _, value := range r.Header.Values(key) {
			passed.Header.Add(key, value)
		}
	}
	if r.ContentLength != 0 {
		passed.Body, passed.ContentLength = io.NopCloser(r.Body), r.ContentLength
	}
	return passed, nil
}

// repeat copies another node's response to the caller.
func (r *reply) repeat(resp *http.Response) error {
	switch media := resp.Header.Get("Content-Type"); media {
	case archiveType:
		return sendArchive(r, func(w io.Writer) error {
			if _, err := io.Copy(w, resp.Body); err != nil || resp.Trailer.Get(types.ErrorTrailer) == "" {
				return err
			}
			return errors.New(resp.Trailer.Get(types.ErrorTrailer))
		})
	case gitRefsType, gitResultType:
		answer := &gitAnswer{reply: r, media: media}
		_, _ = answer.Write(nil) // This sends the header, even if there is no body.
		_, err := io.Copy(answer, resp.Body)
		return err
	case linesType:
		return r.repeatLines(bufio.NewReader(resp.Body))
	default:
		document, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxRelayedDocument))
		if err == nil {
			r.begin(resp.StatusCode, media)
			_, _ = r.w.Write(document) // It fails only if the caller has gone.
		}
		return err
	}
}

// repeatLines copies a stream a whole line at a time, so that an error line can follow at any point.
func (r *reply) repeatLines(from *bufio.Reader) error {
	for lines := []json.RawMessage{}; ; {
		if from.Buffered() == 0 || len(lines) == maxRelayedLines {
			if err := sendLines(r, lines); err != nil {
				return err
			}
			lines = lines[:0]
		}
		line, err := from.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return sendLines(r, lines)
		}
		if err != nil {
			return errors.Join(sendLines(r, lines), err)
		}
		lines = append(lines, line)
	}
}
