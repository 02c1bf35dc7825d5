package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	parkedMegabytes = 10
	parkedWarmUps   = 2

	replicates = briefSettle + "data.replicate = true\n"
	parks      = replicates + "data.park_after = '0s'\n"
)

func parked(ctx context.Context, l *lab, opts options) (report, error) {
	ledger, err := l.build(ctx, "e2e/testapp/ledger")
	if err != nil {
		return report{}, err
	}
	local, err := l.startEmptyNode(ctx)
	if err != nil {
		return report{}, err
	}
	remote, _, err := l.startNodeOnS3(ctx)
	if err != nil {
		return report{}, err
	}
	plain := &sleeper{node: local, app: "plain", settings: briefSettle}
	warm := &sleeper{node: remote, app: "warm", settings: replicates}
	fromDir := &sleeper{node: local, app: "parked", settings: parks}
	fromS3 := &sleeper{node: remote, app: "parked", settings: parks}
	all, samples := []*sleeper{plain, warm, fromDir, fromS3}, max(opts.samples/5, 1)
	for _, s := range all {
		if err := s.prepare(ctx, ledger); err != nil {
			return report{}, fmt.Errorf("%s: %w", s.app, err)
		}
	}
	for range parkedWarmUps + samples {
		for _, s := range all {
			if err := s.sample(ctx); err != nil {
				return report{}, fmt.Errorf("%s: %w", s.app, err)
			}
		}
	}
	return report{
		baseline: "plain wake",
		measures: []measure{
			compare("parked on S3, median", milliseconds, fromS3.median(), plain.median()).atMostOver(300),
			compare("parked in a directory, median", milliseconds, fromDir.median(), plain.median()).atMostOver(300),
			compare("replicated, not parked, median", milliseconds, warm.median(), plain.median()),
		},
		method: fmt.Sprintf("%d interleaved samples of each, to the answer to a query. The database has %d MB of random bytes.\n"+
			"The S3 server is versitygw, on loopback.", samples, parkedMegabytes),
	}, nil
}

// startNodeOnS3 starts a node, and an S3 server for its bucket.
func (l *lab) startNodeOnS3(ctx context.Context) (*node, *s3test.Server, error) {
	dir, err := os.MkdirTemp(l.dir, "s3-")
	if err != nil {
		return nil, nil, err
	}
	server, err := s3test.Start(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	l.onClose(func() error { server.Close(); return nil })
	n, err := l.startEmptyNode(ctx)
	if err != nil {
		return nil, nil, err
	}
	n.Flags, n.Env = []string{"--bucket", server.URL()}, server.Env()
	return n, server, errors.Join(n.Stop(), n.Start())
}

// sleeper is an app with a database, and its wakes in milliseconds.
type sleeper struct {
	node     *node
	app      name.App
	settings string
	wakes    series
}

func (s *sleeper) host() string { return string(s.app) + ".localhost" }

func (s *sleeper) median() float64 { return s.wakes[parkedWarmUps:].median() }

func (s *sleeper) prepare(ctx context.Context, ledger string) error {
	if err := s.node.deploy(s.app, ledger, s.settings); err != nil {
		return err
	}
	for _, target := range []string{fmt.Sprint("/pad?mb=", parkedMegabytes), "/?n=1"} {
		if err := s.call(ctx, http.MethodPost, target, ""); err != nil {
			return err
		}
	}
	return s.rest(ctx)
}

// call makes one request on a new connection, and checks the body of its response.
func (s *sleeper) call(ctx context.Context, method, target, want string) error {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.node.Addr+target, nil)
	if err != nil {
		return err
	}
	req.Host, req.Close = s.host(), true
	resp, err := (&http.Client{Timeout: waitTimeout}).Do(req)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err == nil && (resp.StatusCode != http.StatusOK || string(body) != want) {
		return fmt.Errorf("%s %s was answered %q with %.200q", method, target, resp.Status, body)
	}
	return err
}

func (s *sleeper) sample(ctx context.Context) error {
	if err := wait.For(ctx, quiet); err != nil {
		return err
	}
	began := time.Now()
	if err := s.call(ctx, http.MethodGet, "/", "1"); err != nil {
		return err
	}
	s.wakes = append(s.wakes, time.Since(began).Seconds()*1e3)
	return s.rest(ctx)
}

// rest returns once the app is asleep and, if it is set to park, has been parked.
func (s *sleeper) rest(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	want := lifecycle.PhaseAsleep
	if s.settings == parks {
		want = lifecycle.PhaseParked
	}
	status, err := s.node.api.Do(ctx, s.app.Default(), types.Sleep)
	if err == nil && status.Phase != want {
		return fmt.Errorf("it is %s, and should be %s", status.Phase, want)
	}
	return err
}
