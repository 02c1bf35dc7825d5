// Command tickserver is an app on $HOST:$PORT that tells $TICK_LISTENER of each tick.
//
//	POST /            is a tick
//	PUT /timer/MS     sets a once timer for a Unix time in milliseconds
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/sdk"
)

var newClient = sync.OnceValues(sdk.NewClient)

func main() {
	handle("GET /", func(*http.Request) error { return nil })
	handle("POST /", reportTick)
	handle("PUT /timer/{at}", setTimer)
	log.Fatal(http.ListenAndServe(net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), nil))
}

func handle(pattern string, do func(*http.Request) error) {
	http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := do(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = io.WriteString(w, wire.Page) // The visitor checks what arrives.
	})
}

func reportTick(*http.Request) error {
	arrived := time.Now()
	conn, err := net.Dial("tcp", os.Getenv("TICK_LISTENER"))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(conn, cmp.Or(os.Getenv("TORPOR_INSTANCE"), "bare"), arrived.UnixNano())
	return errors.Join(err, conn.Close())
}

func setTimer(r *http.Request) error {
	at, err := strconv.ParseInt(r.PathValue("at"), 10, 64)
	if err != nil {
		return err
	}
	client, err := newClient()
	if err != nil {
		return err
	}
	return client.SetTimer(r.Context(), "bench", time.UnixMilli(at), "/")
}
