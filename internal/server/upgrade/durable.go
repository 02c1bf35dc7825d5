package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/torpor-host/torpor/internal/data/datadir"
)

// Only the node's present process replicates data. So when an old process has a durable response in flight, it asks
// the present process to wait for the bucket. It asks on a socket that every process passes on to its successor.

// ServeWaits returns the handler with which the present process answers [AskToWait].
func ServeWaits(await func(context.Context, datadir.Wait) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked datadir.Wait
		text, err := io.ReadAll(io.LimitReader(r.Body, maxMessage))
		if err = cmp.Or(err, json.Unmarshal(text, &asked)); err == nil {
			err = await(r.Context(), asked)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

// AskToWait returns a function that has the process that listens on a unix socket carry out a wait.
func AskToWait(path string) func(context.Context, datadir.Wait) error {
	transport := unixTransport(path)
	return func(ctx context.Context, asked datadir.Wait) error {
		text, err := json.Marshal(asked)
		if err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://node/", bytes.NewReader(text))
		if err != nil {
			return err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return fmt.Errorf("the node's new process did not answer: %w", err)
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode == http.StatusOK {
			return nil
		}
		why, _ := io.ReadAll(io.LimitReader(resp.Body, maxLastWords)) // The wait has failed either way.
		return errors.New(strings.TrimSpace(string(why)))
	}
}
