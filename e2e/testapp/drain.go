package main

import (
	"crypto/rand"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const isoTime = "2006-01-02T15:04:05.000Z"

// drain is a scripted side of the sleep handshake. It verifies nothing, and
// records the steps take, read-1, read-2 and release. Its switches are:
//
//	hold-STEP   it does not answer that step yet
//	deadline    its next work: a time, or a duration from each take
//	busy        it refuses
//	running     it has an active run
//	no-proof    it leaves out the deadline proof
//	unsteady    each read has another generation
//	lose-reply  it takes the drain, and cuts the connection
//	broken      it answers every call with 500
type drain struct {
	mu   sync.Mutex
	held hold
}

// hold is one taking of the drain.
type hold struct {
	owner, started, expires, deadline string
	reads                             int
}

func (d *drain) owner() string { return d.update(func(*hold) {}).owner }

func (d *drain) update(change func(*hold)) hold {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.held)
	return d.held
}

func (d *drain) serve(w http.ResponseWriter, r *http.Request) {
	for _, header := range []string{"Torpor-Control", "X-Paperclip-Cloud-Control"} {
		if assertion := r.Header.Get(header); assertion != "" {
			record("assertion", r.URL.Path+" "+header+" "+assertion)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	switch owner, named := d.owner(), r.URL.Query().Get("ownerId"); {
	case isOn("broken"):
		w.WriteHeader(http.StatusInternalServerError)
	case r.Method == http.MethodGet && named == "":
		replyJSON(w, map[string]any{"draining": owner != "", "ownerId": owner})
	case named != owner:
		w.WriteHeader(http.StatusConflict)
	case r.Method == http.MethodPost:
		d.take(w)
	case r.Method == http.MethodGet:
		d.read(w)
	default:
		step("release", "")
		d.update(func(h *hold) { *h = hold{} })
		replyJSON(w, map[string]any{"wasActive": true})
	}
}

func step(name, detail string) {
	record(name, detail)
	waitWhile("hold-" + name)
}

func (d *drain) take(w http.ResponseWriter) {
	now, deadline := time.Now().UTC(), setting("deadline")
	if after, err := time.ParseDuration(deadline); err == nil {
		deadline = now.Add(after).Format(isoTime)
	}
	h := d.update(func(h *hold) {
		*h = hold{owner: rand.Text(), started: now.Format(isoTime), expires: now.Add(4 * time.Minute).Format(isoTime), deadline: deadline}
	})
	step("take", h.started)
	if isOn("lose-reply") {
		panic(http.ErrAbortHandler)
	}
	replyJSON(w, map[string]any{"ownerId": h.owner, "startedAt": h.started, "expiresAt": h.expires})
}

func (d *drain) read(w http.ResponseWriter) {
	const catalog = "domain_deadlines_v1"
	h := d.update(func(h *hold) { h.reads++ })
	step("read-"+strconv.Itoa(h.reads), h.deadline)
	generation := h.owner
	if isOn("unsteady") {
		generation = rand.Text()
	}
	safety := map[string]any{"version": 3, "backgroundWork": "none"}
	if !isOn("no-proof") {
		safety["deadlineProof"] = map[string]any{"catalog": catalog, "generation": generation}
	}
	if h.deadline != "" {
		safety["scheduledWake"] = map[string]any{
			"version": 2, "kind": "domain_deadlines", "catalog": catalog, "generation": generation, "nextWakeAt": h.deadline,
		}
	}
	runs := 0
	if isOn("running") {
		runs = 1
	}
	if isOn("busy") {
		safety = map[string]any{"version": 1, "backgroundWork": "present"}
	}
	replyJSON(w, map[string]any{
		"ownerId": h.owner, "draining": true, "startedAt": h.started, "expiresAt": h.expires,
		"activeRuns": runs, "pendingWakes": 0, "idleSleepSafety": safety,
	})
}
