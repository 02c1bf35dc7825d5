package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
)

// HandshakeConfig describes an app's background work.
type HandshakeConfig[S any] struct {
	// Path is the manifest's handshake.path, if that is not the default.
	Path string

	// Snapshot returns one consistent view for all the sources to read, such as
	// a copy or a read-only transaction. Its context ends with the inspection.
	// It must change nothing, and may be nil if the sources need no snapshot.
	Snapshot func(ctx context.Context) (S, error)

	// Sources must cover all the work that the app does unasked. More than 64
	// refuse sleep, as does one that is not reached within 2 seconds.
	Sources []Source[S]

	// OnRefusal, if set, is told why the app has just refused to sleep.
	OnRefusal func(reason error)
}

// Handshake is the app's side of the sleep handshake, in the torpor dialect.
// Its proof holds only if every request passes through [Handshake.Wrap] and all
// other work through [Handshake.Do]. It is safe for concurrent use.
type Handshake struct {
	path      string
	process   string // random, so that no generation survives a restart
	verifier  *verifier
	admission admission
	inspect   func(context.Context) (*findings, error)
	onRefusal func(error) // may be nil
}

// NewHandshake returns a Handshake that trusts the keys in $TORPOR_JWKS. With
// none, as outside torpor, it admits all work and refuses every drain.
func NewHandshake[S any](config HandshakeConfig[S]) (*Handshake, error) {
	v, err := newVerifier(os.Getenv("TORPOR_INSTANCE"), os.Getenv("TORPOR_JWKS"))
	if err != nil {
		return nil, err
	}
	in := inspector[S]{snapshot: config.Snapshot, turn: make(chan struct{}, 1)}
	if in.snapshot == nil {
		in.snapshot = func(context.Context) (none S, _ error) { return none, nil }
	}
	for _, source := range config.Sources {
		if source.Name == "" || source.Read == nil {
			return nil, fmt.Errorf("source %q needs a Name and a Read", source.Name)
		}
		in.sources = append(in.sources, source)
	}
	path := cmp.Or(config.Path, "/.well-known/torpor/drain")
	if path[0] != '/' {
		return nil, errors.New("the handshake's path does not begin with a slash")
	}
	return &Handshake{path: path, process: rand.Text(), verifier: v, inspect: in.inspect, onRefusal: config.OnRefusal}, nil
}

// Wrap returns a handler that answers the node's calls itself, and passes other
// requests to next, counting each as work. During a drain it answers them 503.
func (h *Handshake) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == h.path {
			h.serveNode(w, r)
			return
		}
		if h.admission.tryEnter() != nil {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "The app is going to sleep.", http.StatusServiceUnavailable)
			return
		}
		defer h.admission.leave()
		next.ServeHTTP(w, r)
	})
}

// Do runs background work and returns its error. During a drain it waits first,
// and if ctx ends meanwhile it returns the cause without running work.
//
// The app refuses sleep while work waits or runs. But work that arrives after
// the node's last read will never run in this process, so claim it inside work,
// and have a [Source] report it until then.
func (h *Handshake) Do(ctx context.Context, work func(context.Context) error) error {
	if err := h.admission.enter(ctx); err != nil {
		return err
	}
	defer h.admission.leave()
	return work(ctx)
}
