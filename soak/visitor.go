package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/torpor-host/torpor/internal/sys/wait"
)

// maxQuiet is how long a connection is kept open between requests. A node that is exiting closes an idle
// connection after 2 s, and HTTP cannot save a request that is sent at that moment.
const maxQuiet = 500 * time.Millisecond

// visitor sends requests to one app. It keeps its own connection, since an
// [http.Transport] would hide a lost request by sending it again.
type visitor struct {
	app    app
	edges  []string
	edge   string // edge is the address that the visitor uses now.
	ledger *ledger
	random *rand.Rand

	conn      net.Conn // nil if it has none
	responses *bufio.Reader
	connected time.Time
	sent      time.Time // its last request
	server    int       // the process that answered last
}

func (s *soak) newVisitor(a app, random *rand.Rand) *visitor {
	return &visitor{app: a, edges: s.edges, edge: s.edges[random.IntN(len(s.edges))], ledger: s.ledger, random: offshoot(random)}
}

func offshoot(random *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(random.Uint64(), random.Uint64()))
}

// comeAndGo sends crowds of visitors like v through every edge, with gaps that end on either side of a nap and of a sleep.
func (v *visitor) comeAndGo(ctx context.Context) {
	gaps := []time.Duration{20 * time.Millisecond, 20 * time.Millisecond, 150 * time.Millisecond, 150 * time.Millisecond, time.Second}
	for wait.For(ctx, upTo(v.random, gaps[v.random.IntN(len(gaps))])) == nil {
		var crowd sync.WaitGroup
		for range 1 + v.random.IntN(4) {
			other := *v
			other.random, other.edge = offshoot(v.random), v.edges[v.random.IntN(len(v.edges))]
			crowd.Go(other.browse)
		}
		crowd.Wait()
	}
}

func (v *visitor) browse() {
	defer v.hangUp()
	for range 1 + v.random.IntN(8) {
		switch percent := v.random.IntN(100); {
		case percent < 1:
			v.visit(reminder)
		case percent < 6 && !v.app.holds && !v.app.h2c:
			v.visit(socket)
		case percent < 45:
			v.visit(post)
		default:
			v.visit(get)
		}
	}
}

// visit makes one numbered request, and enters its outcome in the ledger.
func (v *visitor) visit(k kind) {
	r := request{kind: k, edge: v.edge, app: v.app.name, number: v.ledger.nextNumber(), span: span{from: time.Now()}}
	if k == socket || r.from.Sub(v.sent) > maxQuiet {
		v.hangUp()
	}
	v.sent = r.from
	if v.conn == nil {
		v.connected = r.from
	}
	r.err = v.send(k, r.number)
	r.connected, r.to = v.connected, time.Now()
	v.ledger.enter(r)
	if r.err != nil {
		v.hangUp()
	}
}

func (v *visitor) send(k kind, number int) error {
	switch k {
	case socket:
		return v.converse(number)
	case reminder:
		return v.exchange(http.MethodPost, fmt.Sprintf("/remind?n=%d&after=%dms", number, v.random.IntN(1500)), "", "")
	case post:
		body := strings.Repeat(fmt.Sprintln(number), 1<<v.random.IntN(14))
		return v.exchange(http.MethodPost, fmt.Sprint("/deliver?n=", number), body, fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	default:
		target := fmt.Sprint("/request?n=", number)
		return v.exchange(http.MethodGet, target, "", target+" host="+v.app.host())
	}
}

// exchange makes a request, whose answer must be the app's and have a text in it.
func (v *visitor) exchange(method, target, body, wanted string) (err error) {
	if v.conn == nil {
		if v.conn, err = net.DialTimeout("tcp", v.edge, waitTimeout); err != nil {
			return err
		}
		v.responses = bufio.NewReader(v.conn)
	}
	_ = v.conn.SetDeadline(time.Now().Add(2 * waitTimeout)) // It fails only on a closed connection.
	if _, err := fmt.Fprintf(v.conn, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, target, v.app.host(), len(body), body); err != nil {
		return err
	}
	resp, err := http.ReadResponse(v.responses, nil)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if resp.Close {
		v.hangUp()
	}
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("%s (%s): %.200q", resp.Status, resp.Header.Get("Torpor-Reason"), text)
	case !strings.Contains(string(text), wanted):
		return fmt.Errorf("%w: %.200q", errWrongAnswer, text)
	}
	v.server, err = strconv.Atoi(resp.Header.Get("App-Pid"))
	return err
}

// errWrongAnswer is not a lost request, so no kill excuses it.
var errWrongAnswer = errors.New("the answer is not to this request")

func (v *visitor) hangUp() {
	if v.conn != nil {
		_ = v.conn.Close() // Nothing more is wanted of it.
		v.conn = nil
	}
}

// converse has a few messages echoed over a WebSocket, with silences longer than some apps' naps.
func (v *visitor) converse(number int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*waitTimeout)
	defer cancel()
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	conn, _, err := websocket.Dial(ctx, "ws://"+v.edge+"/socket", &websocket.DialOptions{Host: v.app.host(), HTTPClient: direct})
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseNow() }()
	for message := range 1 + v.random.IntN(3) {
		time.Sleep(upTo(v.random, 120*time.Millisecond))
		text := fmt.Sprint(number, message)
		if err := conn.Write(ctx, websocket.MessageText, []byte(text)); err != nil {
			return err
		}
		if _, echo, err := conn.Read(ctx); err != nil {
			return err
		} else if string(echo) != text {
			return fmt.Errorf("%w: %q", errWrongAnswer, echo)
		}
	}
	return nil
}
