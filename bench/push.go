package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/torpor-host/torpor/internal/store/git"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

const (
	pushedFiles = 1000
	pushRounds  = 7
	// pushedManifest is a site with no server, so that the times are those of sending and shipping.
	pushedManifest = "name = 'bench'\n[[static]]\ndir = 'site'\n"
)

var apiAddress = regexp.MustCompile(`for the API on (\S+),`)

// sent is what has been measured of one way to deploy.
type sent struct{ bytes, milliseconds series }

// pushLab is a checkout, and a node that is reached through a proxy which counts the bytes of requests' bodies.
type pushLab struct {
	node        *node
	dir         string
	api, secret string
	received    atomic.Int64
}

func gitPush(ctx context.Context, l *lab, _ options) (report, error) {
	if !git.IsInstalled() {
		return report{measures: []measure{notMeasured("sent for one changed file")}, method: "This needs git."}, nil
	}
	p, err := startPushLab(ctx, l)
	if err != nil {
		return report{}, err
	}
	var firstPush, firstDeploy, pushes, deploys sent
	if err := p.changeAndSend(ctx, pushedFiles, &firstPush, &firstDeploy); err != nil {
		return report{}, err
	}
	for range pushRounds {
		if err := p.changeAndSend(ctx, 1, &pushes, &deploys); err != nil {
			return report{}, err
		}
	}
	return report{
		baseline: "torpor deploy",
		measures: []measure{
			compare("sent the first time", mebibytes, firstPush.bytes[0]/(1<<20), firstDeploy.bytes[0]/(1<<20)),
			compare("sent for one changed file, median", bytesEach, pushes.bytes.median(), deploys.bytes.median()).atMost(float64(len(randomPage()))),
			compareMedians("until it is deployed", milliseconds, pushes.milliseconds, deploys.milliseconds),
		},
		method: fmt.Sprintf("A site of %d files, each %d bytes of random text. Each of %d rounds rewrites one whole file, whose size is the target.\n"+
			"A proxy on loopback counts the bytes of the requests' bodies.", pushedFiles, len(randomPage()), pushRounds),
	}, nil
}

func startPushLab(ctx context.Context, l *lab) (p *pushLab, err error) {
	p = &pushLab{dir: filepath.Join(l.dir, "checkout")}
	if p.node, err = l.newNode(ctx); err != nil {
		return nil, err
	}
	p.node.Flags = []string{"--api", "127.0.0.1:0"}
	if err := p.node.Start(); err != nil {
		return nil, err
	}
	if p.secret, err = p.node.Run("token", "create", "bench"); err != nil {
		return nil, err
	}
	p.secret = strings.TrimSpace(p.secret)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: apiAddress.FindStringSubmatch(p.node.Output())[1]})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1.1 always allows it.
		r.Body = countedBody{ReadCloser: r.Body, total: &p.received}
		forward.ServeHTTP(w, r)
	}))
	l.onClose(func() error { proxy.Close(); return nil })
	p.api = proxy.Listener.Addr().String()
	if err := os.Mkdir(p.dir, 0o755); err != nil {
		return nil, err
	}
	return p, errors.Join(p.git(ctx, "init", "--initial-branch=main"), os.WriteFile(filepath.Join(p.dir, "torpor.toml"), []byte(pushedManifest), 0o644))
}

// changeAndSend rewrites some files, and deploys the result in both ways.
func (p *pushLab) changeAndSend(ctx context.Context, files int, pushes, deploys *sent) error {
	for n := range files {
		dir := filepath.Join(p.dir, "site", fmt.Sprint(n%20))
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".html")), randomPage(), 0o644)); err != nil {
			return err
		}
	}
	if err := errors.Join(p.git(ctx, "add", "--all"), p.git(ctx, "commit", "--message", "Rewrite")); err != nil {
		return err
	}
	if err := p.measure(pushes, func() error { return p.git(ctx, "push", "http://git:"+p.secret+"@"+p.api+"/bench.git", "main") }); err != nil {
		return err
	}
	laptop := rig.Node{Binary: p.node.Binary, Dir: p.node.Dir, Env: []string{"TORPOR_URL=http://" + p.api, "TORPOR_API_TOKEN=" + p.secret}}
	return p.measure(deploys, func() error {
		_, err := laptop.Run("deploy", p.dir)
		return err
	})
}

func (p *pushLab) measure(into *sent, send func() error) error {
	p.received.Store(0)
	began := time.Now()
	err := send()
	into.milliseconds = append(into.milliseconds, 1000*time.Since(began).Seconds())
	into.bytes = append(into.bytes, float64(p.received.Load()))
	return err
}

func (p *pushLab) git(ctx context.Context, args ...string) error {
	if output, err := rig.Git(ctx, p.dir, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("git %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// randomPage returns 10,800 bytes of text that resemble no other page.
func randomPage() (page []byte) {
	for range 400 {
		page = append(page, rand.Text()+"\n"...)
	}
	return page
}

type countedBody struct {
	io.ReadCloser
	total *atomic.Int64
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.total.Add(int64(n))
	return n, err
}
