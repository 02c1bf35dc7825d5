package sdk

import (
	"encoding/json"
	"net/http"
	"time"
)

const (
	minDrainMillis = 5_000
	maxDrainMillis = 300_000
	maxTakeBody    = 1 << 10
)

// actions holds the claim that permits each of the node's calls.
var actions = map[string]string{
	http.MethodPost:   "task-drain:start",
	http.MethodGet:    "task-drain:read",
	http.MethodDelete: "task-drain:stop",
}

// grant describes a drain on the wire.
type grant struct {
	OwnerID   string `json:"ownerId,omitempty"`
	StartedAt string `json:"startedAt,omitempty"`
	ExpiresAt string `json:"expiresAt,omitempty"`
}

func grantOf(d *drain) grant {
	if d == nil {
		return grant{}
	}
	return grant{OwnerID: d.owner, StartedAt: canonical(d.started), ExpiresAt: canonical(d.expires)}
}

// status is the reply to a read.
type status struct {
	grant
	Draining     bool   `json:"draining"`
	ActiveRuns   int    `json:"activeRuns"`
	PendingWakes int    `json:"pendingWakes"`
	Safety       safety `json:"idleSleepSafety,omitzero"`
}

func (h *Handshake) serveNode(w http.ResponseWriter, r *http.Request) {
	action, ok := actions[r.Method]
	if !ok {
		w.Header().Set("Allow", "GET, POST, DELETE")
		http.Error(w, "no such call", http.StatusMethodNotAllowed)
		return
	}
	c, err := h.verifier.verify(r.Header.Get("Torpor-Control"), action)
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	switch r.Method {
	case http.MethodPost:
		h.serveTake(w, r)
	case http.MethodGet:
		h.serveRead(w, r, c)
	case http.MethodDelete:
		h.serveRelease(w, r)
	}
}

func (h *Handshake) serveTake(w http.ResponseWriter, r *http.Request) {
	var in struct {
		Purpose string `json:"purpose"`
		TTL     int64  `json:"ttlMs"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxTakeBody)).Decode(&in)
	if err != nil || in.Purpose != "idle" || in.TTL < minDrainMillis || in.TTL > maxDrainMillis {
		http.Error(w, "send the purpose idle and a ttlMs from 5000 to 300000", http.StatusBadRequest)
		return
	}
	d := h.admission.take(time.Duration(in.TTL) * time.Millisecond)
	if d == nil {
		http.Error(w, "already drained", http.StatusConflict)
		return
	}
	writeJSON(w, grantOf(d))
}

func (h *Handshake) serveRead(w http.ResponseWriter, r *http.Request, c claims) {
	var s safety
	if query := r.URL.Query(); query.Get("idleSleepSafety") == "1" {
		// The query string is only a request. The signed claim is the node's promise to
		// wake the app for a deadline.
		alarm := query.Get("scheduledWake") == "domain-deadlines-v1" && c.Capabilities.DeadlineCatalog == deadlineCatalog
		var err error
		if s, err = h.prove(r.Context(), query.Get("ownerId"), alarm); err != nil {
			s = h.refuse(err)
		}
	}
	l := h.admission.load()
	writeJSON(w, status{grant: grantOf(l.drain), Draining: l.drain != nil, ActiveRuns: l.active, PendingWakes: l.waiting, Safety: s})
}

func (h *Handshake) serveRelease(w http.ResponseWriter, r *http.Request) {
	if !h.admission.release(r.URL.Query().Get("ownerId")) {
		http.Error(w, "the drain has ended or is another's", http.StatusConflict)
		return
	}
	writeJSON(w, map[string]bool{"wasActive": true})
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = json.NewEncoder(w).Encode(v) // The node recovers from a lost reply.
}

// canonical formats t for the wire. It rounds down, so no wake is late.
func canonical(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
