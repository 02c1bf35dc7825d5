package main

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/torpor-host/torpor/internal/cluster/etcd/etcdtest"
	"github.com/torpor-host/torpor/internal/store/bucket/s3/s3test"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestClusterServesItsAppAndLeavesNothingEvenOfKilledNodes(t *testing.T) {
	require.Slow(t)
	require.Part(t, etcdtest.Installed(), "etcd")
	_, err := s3test.Program()
	require.Part(t, err == nil, "versitygw, which `go -C tools tool versitygw` builds")
	d := &demo{out: t.Output()}
	if err := d.start(t.Context()); err != nil {
		t.Fatal(errors.Join(err, d.close()))
	}
	d.explain()

	if listed, err := exec.CommandContext(t.Context(), d.path("bin", "n3"), "node", "ls").CombinedOutput(); err != nil || !strings.Contains(string(listed), "n2") {
		t.Errorf("n3 node ls: %v\n%s", err, listed)
	}
	page, err := get("http://"+d.cluster.Members[0].Addr, "visits.localhost")
	answer := regexp.MustCompile(`^visit 1, answered by process (\d+)`).FindStringSubmatch(page)
	if answer == nil {
		t.Fatalf("got %q: %v", page, errors.Join(err, d.close()))
	}

	for _, m := range d.cluster.Members {
		m.Kill()
	}
	if err := d.close(); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(d.dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s remains", d.dir)
	}
	if app, _ := strconv.Atoi(answer[1]); isRunning(app) {
		t.Errorf("the app's process %d remains", app)
	}
}

// isRunning does not count an orphan that has yet to be reaped.
func isRunning(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output() // It fails if there is none.
	return syscall.Kill(pid, 0) == nil && len(state) > 0 && state[0] != 'Z'
}

func get(url, host string) (string, error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	req.Host, req.Close = host, true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	page, err := io.ReadAll(resp.Body)
	return string(page), errors.Join(err, resp.Body.Close())
}
