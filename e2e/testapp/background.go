package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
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

func nextDue(w http.ResponseWriter, r *http.Request) {
	record("due", r.Header.Get("Authorization"))
	if !isOn("due") {
		w.WriteHeader(http.StatusInternalServerError)
	}
	reply(w, setting("due"))
}

func work() {
	signals := notify()
	lock := claim("worker-lock")
	record("worker", os.Getenv("TORPOR_RELEASE"))
	<-signals
	record("worker-signal", "")
	waitWhile("worker-linger")
	record("worker-exit", "")
	must(lock.Close())
}

func runJob() {
	record("job", os.Getenv("TORPOR_SCHEDULE"))
	log.Print("the job has begun")
	waitWhile("hold")
	record("job-end", "")
	if isOn("job-fail") {
		os.Exit(7)
	}
}
