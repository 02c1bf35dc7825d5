package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/bench/internal/wire"
	"github.com/torpor-host/torpor/internal/core/manifest"
)

func staticFiles(ctx context.Context, l *lab, opts options) (report, error) {
	if !installed(nginxBinary) {
		return report{baseline: "nginx", method: "Not measured: install nginx, as with `apt-get install nginx-light`."}, nil
	}
	site := filepath.Join(l.dir, "site")
	err := errors.Join(os.Mkdir(site, 0o755),
		os.WriteFile(filepath.Join(site, "page.html"), []byte(wire.Page), 0o644),
		os.WriteFile(filepath.Join(site, "index.html"), []byte(wire.Page), 0o644),
		os.WriteFile(filepath.Join(site, manifest.File), fmt.Appendf(nil, "name = %q\n[[static]]\ndir = '.'\n", app), 0o644))
	if err != nil {
		return report{}, err
	}
	n, err := l.startEmptyNode(ctx)
	if err != nil {
		return report{}, err
	}
	if _, err := n.Run("deploy", site); err != nil {
		return report{}, err
	}
	baseline, err := startNginx(ctx, l, fmt.Sprintf(nginxFiles, site), "")
	if err != nil {
		return report{}, err
	}
	get := [][]byte{wire.GetPath(appHost, "/page.html")}
	torpor := &contender{name: "torpor", addr: n.Addr, pid: n.PID(), requests: get}
	baseline.requests = get
	if err := race(ctx, opts, torpor, baseline); err != nil {
		return report{}, err
	}
	return report{
		baseline: baseline.name,
		measures: []measure{compareMedians("requests a second", count, torpor.rates, baseline.rates).ratioAtLeast(0.35)},
		method: fmt.Sprintf("Median (range) of %d interleaved rounds of %s; %d connections; a file of %d bytes.\n"+
			"nginx has a worker for each core, its file cache on and its access log off.", opts.rounds, opts.duration, connections, len(wire.Page)),
	}, nil
}
