// Package appapi serves the control socket, which apps call to set timers, veto sleep and reach their own
// server. The node has one socket for all apps, and the token in a request says which instance is calling.
package appapi

import (
	"cmp"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/control"
	"github.com/torpor-host/torpor/internal/server/httpguard"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/route"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
	"github.com/torpor-host/torpor/internal/supervise/timers"
	"github.com/torpor-host/torpor/internal/sys/problem"
)

const (
	maxBody    = 8 << 10
	bodyWait   = 30 * time.Second
	maxVetoTTL = 24 * time.Hour
)

// Handler serves the control socket.
type Handler struct {
	Catalog    catalog.Part
	Control    *control.Control
	Keys       *keys.Keys
	Site       route.Site
	Supervisor *supervisor.Supervisor
	Timers     *timers.Service
}

// call is a request from a known instance.
type call struct {
	w http.ResponseWriter
	*http.Request
	caller catalog.Resolved
	name   string // of the timer or veto
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, known := h.authenticate(r)
	if !known {
		httpguard.CloseAfterAnswer(w, r)
		w.Header().Set("WWW-Authenticate", "Bearer")
		problem.New(http.StatusUnauthorized, "send Authorization: Bearer $TORPOR_TOKEN").Write(w)
		return
	}
	// A ServeMux would clean the paths under /self/, which must reach the app as they are.
	resource, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if resource == "self" {
		h.self(call{w: w, Request: r, caller: caller})
		return
	}
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyWait)) // This fails only on a closed connection.
	}
	w, r, unbind := httpguard.BindToContext(w, r)
	defer unbind()
	c := call{w: w, Request: r, caller: caller, name: name}
	var err error
	switch route := r.Method + " " + resource; {
	case route == "GET schedule" && name == "":
		if err = h.list(c); err == nil {
			return
		}
	case route == "PUT schedule":
		err = h.putOnce(c)
	case route == "DELETE schedule":
		err = cmp.Or(manifest.CheckTimerName(name), h.Timers.DeleteOnce(r.Context(), caller, name))
	case route == "PUT busy":
		err = h.putVeto(c)
	case route == "DELETE busy":
		err = cmp.Or(manifest.CheckTimerName(name), h.Supervisor.Veto(r.Context(), caller, name, 0))
	default:
		err = fault.NotFound.Errorf("the control socket has /schedule, /schedule/NAME, /busy/NAME and /self/")
	}
	h.Supervisor.Rearmed(caller.ID)
	if err != nil {
		problem.Of(err).Write(w)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h *Handler) authenticate(r *http.Request) (catalog.Resolved, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	caller, ok := h.Catalog.Resolve(keys.TokenOwner(token))
	return caller, ok && strings.EqualFold(scheme, "Bearer") &&
		subtle.ConstantTimeCompare([]byte(token), []byte(h.Keys.Token(caller.Name, caller.ID))) == 1
}

func (h *Handler) list(c call) error {
	list, err := h.Control.Status.Timers(c.Context(), c.caller.Name)
	if err == nil {
		c.w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(c.w).Encode(list.Timers) // It fails only if the caller has gone.
	}
	return err
}

func (h *Handler) putOnce(c call) error {
	const example = `{"at": "2027-01-05T08:00:00Z", "path": "/jobs/remind"}`
	body, err := decode[struct {
		At   time.Time
		Path string
	}](c, example)
	if err != nil {
		return err
	}
	if body.At.IsZero() || body.Path == "" {
		return fault.Invalid.Errorf("give both at and path, as in %s", example)
	}
	return h.Timers.SetOnce(c.Context(), c.caller, c.name, body.At, body.Path)
}

func (h *Handler) putVeto(c call) error {
	const example = `{"ttl": "30s"}`
	body, err := decode[struct{ TTL manifest.Duration }](c, example)
	if err = cmp.Or(manifest.CheckTimerName(c.name), err); err != nil {
		return err
	}
	if body.TTL <= 0 || body.TTL.Std() > maxVetoTTL {
		return fault.Invalid.Errorf("give a ttl of up to 24h, as in %s, and renew it for longer work", example)
	}
	return h.Supervisor.Veto(c.Context(), c.caller, c.name, body.TTL.Std())
}

func decode[T any](c call, example string) (body T, err error) {
	dec := json.NewDecoder(http.MaxBytesReader(c.w, c.Body, maxBody))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&body); err != nil {
		return body, fault.Invalid.Errorf("the body is not like %s: %w", example, err)
	}
	return body, nil
}
