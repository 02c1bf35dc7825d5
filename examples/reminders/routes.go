package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"strings"
	"time"
)

const maxText = 1000 // bytes

var errFull = errors.New("the list is full")

func (a *app) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", a.showAgenda)
	mux.HandleFunc("GET /done", a.showDone)
	mux.HandleFunc("POST /reminders", a.addReminder)
	mux.HandleFunc("POST /notes", a.addNote)
	return a.handshake.Wrap(http.MaxBytesHandler(mux, 16*maxText))
}

func (a *app) showAgenda(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, a.store.view().Agenda)
}

func (a *app) showDone(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, append([]event{}, a.store.view().Done...)) // never null
}

func (a *app) addReminder(w http.ResponseWriter, r *http.Request) {
	in, err := time.ParseDuration(r.FormValue("in"))
	if err != nil || in < 0 {
		http.Error(w, "Say when, such as in=90m.", http.StatusBadRequest)
		return
	}
	a.add(w, r, in, func(s *state) *[]item { return &s.Agenda.Reminders })
}

func (a *app) addNote(w http.ResponseWriter, r *http.Request) {
	a.add(w, r, a.periods.noteLifetime, func(s *state) *[]item { return &s.Agenda.Notes })
}

// add puts the request's text on one of the state's lists, due after a delay.
func (a *app) add(w http.ResponseWriter, r *http.Request, delay time.Duration, list func(*state) *[]item) {
	it := item{ID: rand.Text(), Text: strings.TrimSpace(r.FormValue("text")), Due: now().Add(delay)}
	if it.Text == "" || len(it.Text) > maxText {
		http.Error(w, "Send a form with a text of up to 1000 bytes.", http.StatusBadRequest)
		return
	}
	err := a.store.update(func(s *state) error {
		items := list(s)
		if len(*items) >= maxItems {
			return errFull
		}
		*items = append(*items, it)
		return nil
	})
	switch {
	case errors.Is(err, errFull):
		http.Error(w, "The list is full.", http.StatusTooManyRequests)
	case err != nil:
		log.Print(err)
		http.Error(w, "It could not be saved.", http.StatusInternalServerError)
	default:
		select {
		case a.added <- struct{}{}:
		default: // The worker has yet to see an earlier one.
		}
		writeJSON(w, http.StatusCreated, it)
	}
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(v); err != nil {
		log.Print(err)
	}
}
