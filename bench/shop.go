package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/testkit/swapfile"
)

// projects has the apps that hibernate. Each has a manifest with no name.
//
//go:embed testdata
var projects embed.FS

// shop is the same small app on one framework. Its front page queries a database and renders
// a template. Its /report makes another query and answers in JSON.
type shop struct {
	title, project string
	needs          []string // patterns for files of the Debian packages that it runs on
	speedUp        float64  // the target for a resume, beside a cold start
}

var (
	django = shop{"Django", "django", []string{"/usr/bin/gunicorn", "/usr/bin/django-admin"}, 10}
	shops  = []shop{
		django,
		{"Rails", "rails", []string{"/usr/bin/puma", "/usr/share/rubygems-integration/all/specifications/rails-[0-9]*"}, 25},
		{"Node", "node", []string{"/usr/share/nodejs/express", "/usr/share/nodejs/ejs", "/usr/share/nodejs/redis", "/usr/bin/redis-server"}, 10},
		{"Tomcat", "tomcat", []string{"/usr/share/tomcat10", "/usr/share/java/sqlite-jdbc.jar"}, 25},
	}
)

func (s shop) isInstalled() bool {
	for _, pattern := range s.needs {
		if found, _ := filepath.Glob(pattern); found == nil { // Glob fails only for a malformed pattern.
			return false
		}
	}
	return true
}

// newNodeWithSwap turns on a swap file, which the lab removes, and returns a node that has not been started.
func (l *lab) newNodeWithSwap(ctx context.Context, size int64) (*node, error) {
	swap, err := swapfile.TurnOn(size)
	if err != nil {
		return nil, err
	}
	l.onClose(swap.Close)
	return l.newNode(ctx)
}

// deployProject deploys one of the projects, with more settings for its manifest.
func (n *node) deployProject(project string, as name.App, settings string) error {
	dir := filepath.Join(n.Dir, string(as))
	files, err := fs.Sub(projects, "testdata/"+project)
	if err != nil {
		return err
	}
	own, err := fs.ReadFile(files, manifest.File)
	if err = errors.Join(err, os.CopyFS(dir, files)); err != nil {
		return err
	}
	text := fmt.Appendf(nil, "name = %q\n%s%s%s", as, own, briefSettle, settings)
	if err := os.WriteFile(filepath.Join(dir, manifest.File), text, 0o644); err != nil {
		return err
	}
	_, err = n.Run("deploy", dir)
	return err
}

var shopper = http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * waitTimeout}

// browse asks a shop for a page on a new connection, checks it, and returns how long its head took.
func (n *node) browse(ctx context.Context, instance name.Instance, path string) (time.Duration, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Addr+path, nil)
	if err != nil {
		return 0, err
	}
	request.Host = hostOf(instance)
	began := time.Now()
	response, err := shopper.Do(request)
	if err != nil {
		return 0, err
	}
	took := time.Since(began)
	page, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return 0, err
	}
	if response.StatusCode != http.StatusOK || !bytes.Contains(page, []byte("Product 20")) {
		return 0, fmt.Errorf("%s answered %s with %.300q", instance, response.Status, page)
	}
	return took, nil
}

func (n *node) awaitPhase(ctx context.Context, instance name.Instance, phase lifecycle.Phase) error {
	return await(ctx, fmt.Sprintf("%s is %s", instance, phase), func() (bool, error) {
		status, err := n.api.Status(ctx, instance)
		return status.Phase == phase, err
	})
}

func (n *node) countEvents(ctx context.Context, kind lifecycle.Kind) (events int, _ error) {
	err := n.api.Events(ctx, journal.Query{Last: -1}, func(e journal.Event) error {
		if e.Kind == kind {
			events++
		}
		return nil
	})
	return events, err
}
