package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	greets     = `env.GREET = "only"`
	idlesSoon  = `sleep.idle = "200ms"`
	privateTCP = `tcp = [{}]`
)

// freeAddress returns an address to publish on.
func (n *node) freeAddress() string {
	host, _, _ := strings.Cut(n.Addr, ":")
	return host + ":" + freePort(n.t)
}

func publishes(address string) string { return fmt.Sprintf("tcp = [{ publish = %q }]", address) }

// call is a connection to the test app's greeter.
type call struct {
	t     *testing.T
	conn  *net.TCPConn
	lines *bufio.Reader
}

func dial(t *testing.T, address string) call {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, waitTimeout)
	check.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check.OK(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	return call{t: t, conn: conn.(*net.TCPConn), lines: bufio.NewReader(conn)}
}

func (c call) hears(want string) {
	c.t.Helper()
	line, err := c.lines.ReadString('\n')
	check.OK(c.t, err)
	check.Equal(c.t, "line", line, want+"\n")
}

func (c call) echoes() {
	c.t.Helper()
	_, err := io.WriteString(c.conn, "hello\n")
	check.OK(c.t, err)
	c.hears("hello")
}

func (c call) isClosed() {
	c.t.Helper()
	rest, err := io.ReadAll(c.lines)
	check.OK(c.t, err)
	check.Equal(c.t, "last bytes", string(rest), "")
}

// hangUp closes the sending side, after which the app can still be heard.
func (c call) hangUp() {
	c.t.Helper()
	check.OK(c.t, c.conn.CloseWrite())
	c.hears("bye")
	c.isClosed()
}

func assertGreets(t *testing.T, address, instance string) {
	t.Helper()
	c := dial(t, address)
	c.hears(instance)
	c.hangUp()
}

// awaitAwakeOnlyFor waits until one thing alone keeps the instance awake.
func (a *app) awaitAwakeOnlyFor(code lifecycle.AwakeCode) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("only %s holds %s", code, a.name), func() bool { return slices.Equal(a.awakeBecause(), []lifecycle.AwakeCode{code}) })
}

func TestSilentConnectionWaitsForTheWakeAndKeepsItAwake(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	a := n.deploy("mail", greets, publishes(address), idlesSoon)
	a.awaitPhase(lifecycle.PhaseAsleep)
	answered(t, a.get("/"), http.StatusNotFound, "unknown-host")

	a.turnOn("deaf")
	c := dial(t, address)
	a.awaitWaiting(1)
	a.turnOff("deaf")
	c.hears("mail")
	time.Sleep(600 * time.Millisecond) // This is three idle windows.
	check.Equal(t, "in flight", *a.status().InFlight, 1)
	c.echoes()
	c.hangUp()
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertHistory("wake sleep wake sleep")
}

func TestTCPBesideHTTPWakesByEitherAndOutlastsTheNode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address, port := n.freeAddress(), freePort(t)
	a := n.sleeper("forge", fmt.Sprintf("env.GREET = %q", port), fmt.Sprintf("tcp = [{ port = %s, publish = %q }]", port, address))
	assertGreets(t, address, "forge")
	a.order("sleep")
	pid := a.visit("/").pid()
	n.kill()
	n.start()
	assertGreets(t, address, "forge")
	check.Equal(t, "process", a.visit("/").pid(), pid)

	a.order("stop")
	dial(t, address).isClosed()
	a.order("rm")
	assertFreed(t, address)
}

func assertFreed(t *testing.T, address string) {
	t.Helper()
	eventually(t, address+" is free", func() bool { return isFree(address) })
}

func isFree(address string) bool {
	l, err := net.Listen("tcp", address)
	return err == nil && l.Close() == nil
}

func TestTakenAddressIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	first, second := n.freeAddress(), n.freeAddress()
	a := n.deploy("mail", greets, publishes(first))
	check.Contains(t, n.exits(1, "deploy", n.app("other", greets, publishes(first)).dir), first, "published by mail", "tcp.publish")
	check.Equal(t, "instances", len(n.instances()), 1)

	otherProgram, err := net.Listen("tcp", second)
	check.OK(t, err)
	defer func() { _ = otherProgram.Close() }()
	a.configure(greets, publishes(second))
	check.Contains(t, n.exits(1, "deploy", a.dir), second, "in use", "nothing was changed")
	check.Equal(t, "installed", a.status().Installed.String(), "v1")
	assertGreets(t, first, "mail")
	a.assertLife("start")

	check.OK(t, otherProgram.Close())
	assertFreed(t, second) // A child process that another test is starting may have inherited the listener.
	a.deploy()
	assertGreets(t, second, "mail")
	assertFreed(t, first)
}

func TestNewSecretNeverRunsTwoTCPServers(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	a := n.deploy("db", greets, publishes(address), `deploy.drain = "1h"`)
	open := dial(t, address)
	open.hears("db")
	a.turnOn("linger")
	set := n.begin("env", "set", "db", "KEY=new")
	a.await("signal", 1)
	waiting := dial(t, address)
	a.awaitWaiting(1)
	a.turnOff("linger")
	waiting.hears("db")
	open.isClosed()
	check.Equal(t, "exit status", set().Status, 0)
	a.assertLife("start signal exit start")
}

func TestIgnoredConnectionIsEndedBySleep(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	n.run("autosleep", "off")
	a := n.deploy("mail", greets, publishes(address), `sleep.streams = "ignore"`, idlesSoon)
	c := dial(t, address)
	c.hears("mail")
	n.run("autosleep", "on")
	c.isClosed()
	a.awaitPhase(lifecycle.PhaseAsleep)
}

func TestBulkPassesWholeBothWays(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	n.sleeper("mail", greets, publishes(address))
	c, sent := dial(t, address), make([]byte, 9<<20)
	_, _ = rand.Read(sent) // rand.Read never fails.
	written := background(func() error { _, err := c.conn.Write(sent); return err })
	c.hears("mail")
	echo := make([]byte, len(sent))
	_, err := io.ReadFull(c.lines, echo)
	check.OK(t, err)
	check.OK(t, written())
	check.Equal(t, "the echo is what was sent", bytes.Equal(echo, sent), true)
	c.echoes()
	c.hangUp()
}
