package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

const (
	quietSockets = 1000
	// Each quiet spell outlasts the heartbeats of the edge and of the app.
	quietSpell, quietSpells = 45 * time.Second, 3
)

// chatter is a visitor's WebSocket. It reads all the time, and so answers pings, as a browser does.
type chatter struct {
	conn    *websocket.Conn
	answers chan string // closed when the socket has ended
	sent    int
}

// sockets keeps WebSockets open to an app that hibernates.
func sockets(ctx context.Context, l *lab, _ options) (report, error) {
	if os.Geteuid() != 0 || !(shop{needs: []string{"/usr/share/nodejs/ws"}}).isInstalled() {
		return report{measures: []measure{notMeasured("it needs root, and Node's ws")}}, nil
	}
	n, err := l.newNodeWithSwap(ctx, 1<<30)
	if err != nil {
		return report{}, err
	}
	if err := errors.Join(n.Start(), n.deployProject("chat", app, "sleep.hibernate = '2s'\n")); err != nil {
		return report{}, err
	}
	runtime, err := n.startUncached(ctx, app.Default())
	before, errBefore := anonymousMiB(n.PID())
	if err = errors.Join(err, errBefore); err != nil {
		return report{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	chatters := make([]*chatter, quietSockets)
	for at := range chatters {
		if chatters[at], err = n.openChat(ctx, &readers); err != nil {
			return report{}, err
		}
	}
	awake, err := n.residentMiB(app.Default(), runtime)

	var resumed series
	var hibernating float64
	for spell := range quietSpells {
		if err = errors.Join(err, wait.For(ctx, quietSpell), n.awaitPhase(ctx, app.Default(), lifecycle.PhaseHibernating)); err != nil {
			return report{}, err
		}
		hibernating, err = n.residentMiB(app.Default(), runtime)
		began := time.Now()
		err = errors.Join(err, chatters[spell].exchange(ctx))
		resumed = append(resumed, time.Since(began).Seconds()*1e3)
	}
	after, errAfter := anonymousMiB(n.PID())
	var dropped float64
	for _, c := range chatters {
		if c.exchange(ctx) != nil {
			dropped++
		}
	}
	return report{baseline: "awake", measures: []measure{
		alone("sockets dropped, or that lost their state", count, dropped).atMost(0),
		compare("the app's memory", mebibytes, hibernating, awake).shareAtMost(5),
		alone("answer to the message that resumes it, median", milliseconds, resumed.median()),
		alone("the node's memory for each socket", bytesEach, (after-before)*(1<<20)/quietSockets),
	}, method: fmt.Sprintf("%d WebSockets to Node's ws, which pings every 30 s, through %d quiet spells of %s.", quietSockets, quietSpells, quietSpell)}, errors.Join(err, errAfter)
}

func (n *node) openChat(ctx context.Context, readers *sync.WaitGroup) (*chatter, error) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return connect(ctx, n.Addr) }
	conn, _, err := websocket.Dial(ctx, "ws://"+appHost, &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial}}})
	if err != nil {
		return nil, err
	}
	c := &chatter{conn: conn, answers: make(chan string, 1)}
	readers.Go(func() {
		defer close(c.answers)
		for _, answer, err := conn.Read(ctx); err == nil; _, answer, err = conn.Read(ctx) { // The end of ctx closes the socket.
			c.answers <- string(answer)
		}
	})
	return c, c.exchange(ctx)
}

// exchange sends a message, and checks that the app has counted every message so far.
func (c *chatter) exchange(ctx context.Context) error {
	if err := c.conn.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
		return err
	}
	c.sent++
	select {
	case answer := <-c.answers:
		if answer != strconv.Itoa(c.sent) {
			return fmt.Errorf("the app answered %q to message %d", answer, c.sent)
		}
		return nil
	case <-time.After(waitTimeout):
		return errors.New("the app did not answer a message")
	}
}
