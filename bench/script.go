package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/core/name"
)

var (
	//go:embed scripts/server.py
	pythonServer []byte
	//go:embed scripts/server.js
	nodeServer []byte
)

// script is an app whose start varies by more than the node adds to it, and which therefore times that itself.
type script struct {
	language, interpreter string
	source                []byte
}

var scripts = []script{{"Python", "/usr/bin/python3", pythonServer}, {"Node", "/usr/bin/node", nodeServer}}

// starterFormat notes the time, in microseconds, before the interpreter is so much as loaded.
const starterFormat = "#!/bin/bash\nSTARTED=${EPOCHREALTIME/[.,]/} exec %s \"${0%%/*}/server\"\n"

const scriptWarmUps = 2

func (s script) measure(ctx context.Context, l *lab, n *node, samples int) ([]measure, error) {
	if !installed(s.interpreter) {
		return []measure{notMeasured(s.language + ": not installed")}, nil
	}
	as := name.App(strings.ToLower(s.language))
	starter, err := s.write(filepath.Join(l.dir, string(as)))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(n.deploy(as, starter, briefSettle), n.sleep(ctx, as.Default())); err != nil {
		return nil, err
	}
	woken := &stopwatch{name: "torpor", time: func() (time.Duration, error) { return shareOfWake(ctx, n, as.Default()) }}
	bare := &stopwatch{name: "bare exec", time: func() (time.Duration, error) { return shareOfExec(ctx, starter) }}
	if err := sampleAll(scriptWarmUps, samples, woken, bare); err != nil {
		return nil, err
	}
	return []measure{
		compareTypical(s.language+": share, median", woken.taken, bare.taken).atMostOver(2),
		compare(s.language+": share, p99", milliseconds, woken.taken.p99(), bare.taken.p99()).atMostOver(10),
	}, nil
}

// write makes the app's directory, and returns the program that starts it.
func (s script) write(dir string) (string, error) {
	starter := filepath.Join(dir, "start")
	return starter, errors.Join(os.Mkdir(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "server"), s.source, 0o644),
		os.WriteFile(starter, fmt.Appendf(nil, starterFormat, s.interpreter), 0o755))
}

func shareOfWake(ctx context.Context, n *node, instance name.Instance) (time.Duration, error) {
	total, err := timeVisit(ctx, n.Addr, instance)
	if err != nil {
		return 0, err
	}
	share, err := lessStartup(ctx, total, n.Addr, hostOf(instance))
	return share, errors.Join(err, n.sleep(ctx, instance))
}

func shareOfExec(ctx context.Context, starter string) (time.Duration, error) {
	s, err := newApp(starter)
	if err != nil {
		return 0, err
	}
	defer s.stop()
	total, err := s.timeStart(ctx)
	if err != nil {
		return 0, err
	}
	return lessStartup(ctx, total, s.addr, appHost)
}

// lessStartup asks an app how long it took to listen, and takes that from the total.
func lessStartup(ctx context.Context, total time.Duration, addr, host string) (time.Duration, error) {
	text, err := fetch(ctx, addr, wire.GetPath(host, "/startup"))
	if err != nil {
		return 0, err
	}
	startup, err := time.ParseDuration(text + "us")
	if err != nil || startup <= 0 || startup > total {
		return 0, fmt.Errorf("the app says that its start took %.100q µs, of %s in all", text, total)
	}
	return total - startup, nil
}
