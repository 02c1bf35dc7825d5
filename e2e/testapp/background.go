package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/torpor-host/torpor/sdk"
)

// tick records a tick, and once it is not held answers with the query's code, if any.
func tick(w http.ResponseWriter, r *http.Request) {
	detail, err := json.Marshal(map[string]string{
		"Method": r.Method, "Host": r.Host, "Authorization": r.Header.Get("Authorization"),
		"Name": r.Header.Get("Torpor-Schedule"), "Kind": r.Header.Get("Torpor-Schedule-Kind"), "At": r.Header.Get("Torpor-Schedule-At"),
	})
	must(err)
	record("tick", string(detail))
	waitWhile("hold")
	record("tick-end", "")
	if r.URL.Query().Has("code") {
		answerStatus(w, r)
	}
}

// remind sets a once timer, named n, that makes a delivery of n after the query's duration.
func remind(w http.ResponseWriter, r *http.Request) {
	n := r.URL.Query().Get("n")
	after, err := time.ParseDuration(r.URL.Query().Get("after"))
	must(err)
	client, err := newClient()
	must(err)
	if err := client.SetTimer(r.Context(), n, time.Now().Add(after), "/deliver?n="+n); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

var newClient = sync.OnceValues(sdk.NewClient)

func nextDue(w http.ResponseWriter, r *http.Request) {
	record("due", r.Header.Get("Authorization"))
	if !isOn("due") {
		w.WriteHeader(http.StatusInternalServerError)
	}
	text := setting("due")
	if after, err := time.ParseDuration(text); err == nil {
		text = fmt.Sprintf(`{"due": %d}`, time.Now().Add(after).Unix())
	}
	reply(w, text)
}

// compute answers 202, and then uses a core for as long as it is held.
func compute(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusAccepted)
	go func() {
		for isOn("hold") {
		}
		record("computed", "")
	}()
}

func work() {
	signals := notify()
	lock, _ := claim("worker-lock")
	enter("worker", os.Getenv("TORPOR_RELEASE"))
	if isOn("worker-fail") {
		log.Fatal("the worker was told to fail")
	}
	<-signals
	record("worker-signal", "")
	waitWhile("worker-linger")
	record("worker-exit", "")
	must(lock.Close())
}

func runJob() {
	enter("job", os.Getenv("TORPOR_SCHEDULE"))
	log.Print("the job has begun")
	waitWhile("hold")
	record("job-end", "")
	if isOn("job-fail") {
		os.Exit(7)
	}
}

func migrate() {
	lock, _ := claim("lock")
	enter("migrate", "")
	waitWhile("migrate-hold")
	if isOn("migrate-fail") {
		log.Fatal("the migration was told to fail")
	}
	record("migrated", "")
	must(lock.Close())
}
