// Command reminders is an app with a scheduler of its own that still sleeps.
// It tells the node when its next work is due, and is woken in time for it.
//
//	POST /reminders  text=...&in=90m  queues a job
//	POST /notes      text=...         keeps a record for 24 hours
//	GET  /                            shows what is to come
//	GET  /done                        lists what was done, when it was due and when it ran
//
// It also runs two interval timers, and refreshes a credential an hour before
// it expires. DIGEST_EVERY (6h), REPORT_EVERY (24h), NOTE_LIFETIME (24h),
// CREDENTIAL_LIFETIME (12h) and CREDENTIAL_LEAD (1h) change the periods.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/torpor-host/torpor/sdk"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	p, err := readPeriods()
	if err != nil {
		return err
	}
	a, err := openApp(os.Getenv("DATA_DIR"), p)
	if err != nil {
		return err
	}
	listener, err := sdk.Listen()
	if err != nil {
		return err
	}
	log.Print("listening on ", listener.Addr())
	server := &http.Server{Handler: a.handler(), ReadTimeout: 10 * time.Second}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { a.work(ctx) })
	tasks.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := server.Shutdown(grace); err != nil {
			log.Print(err)
		}
	})
	err = server.Serve(listener)
	stop()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
