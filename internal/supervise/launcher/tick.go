package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"

	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/supervise/timers"
)

func (s *server) Post(tick timers.Tick, path string) timers.Result {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timers.MaxRun, timers.ErrOverran)
	defer cancel()
	result := timers.Result{Outcome: journal.Failed, Release: s.Label.Version.Release}
	resp, err := s.call(ctx, http.MethodPost, path, http.Header{
		"Torpor-Schedule":      {tick.Name},
		"Torpor-Schedule-Kind": {string(tick.Kind)},
		"Torpor-Schedule-At":   {strconv.FormatInt(tick.At.Unix(), 10)},
	})
	if errors.Is(err, proxy.ErrUnreachable) || errors.Is(err, proxy.ErrOverloaded) {
		return timers.Result{Outcome: journal.Unreached, Detail: err.Error()}
	}
	if err != nil {
		result.Detail = fmt.Sprintf("POST %s got no answer: %v", path, cmp.Or(context.Cause(ctx), err))
		return result
	}
	_, _ = io.Copy(io.Discard, resp.Body) // The status has decided the outcome, but the app may work until the body ends.
	_ = resp.Body.Close()
	result.Status, result.Detail = &resp.StatusCode, fmt.Sprintf("POST %s answered %d", path, resp.StatusCode)
	if resp.StatusCode < 300 {
		result.Outcome = journal.Done
	} else if resp.StatusCode < 500 {
		result.Outcome = journal.Refused
	}
	if result.Outcome != journal.Failed {
		if err := s.awaitDurable(context.Background()); err != nil {
			return timers.Result{Outcome: journal.Unreached, Detail: fmt.Sprintf("%s, but %v", result.Detail, err)}
		}
	}
	return result
}

// call sends a request from the node to the server, with the instance's token.
func (s *server) call(ctx context.Context, method, path string, header http.Header) (*http.Response, error) {
	r := s.Resolved
	req, err := proxy.NewRequest(ctx, method, s.cfg.Site.Scheme(), s.cfg.Site.Authority(r), path)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Authorization", "Bearer "+s.cfg.Keys.Token(r.Name, r.ID))
	return s.upstream.RoundTrip(req)
}
