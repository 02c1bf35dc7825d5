package proxy

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// withKeptSocket runs a test, on fake time, with the far ends of a kept WebSocket.
func withKeptSocket(t *testing.T, fromApp string, test func(t *testing.T, visitor, app net.Conn, touches *atomic.Int64)) {
	synctest.Test(t, func(t *testing.T) {
		visitor, visitorSide := net.Pipe()
		app, appSide := net.Pipe()
		touches := new(atomic.Int64)
		s := &splice{timeout: halfOpenWebSocket, touch: func() { touches.Add(1) }}
		var done func()
		s.visitor, s.app, done = keepWebSocket(visitorSide, appSide, nil, []byte(fromApp))
		var pumps sync.WaitGroup
		pumps.Go(func() { s.pump(s.app, s.visitor, nil, func(int64) {}) })
		pumps.Go(func() { s.pump(s.visitor, s.app, nil, func(int64) {}) })
		defer done()
		defer pumps.Wait()
		defer s.close()
		test(t, visitor, app, touches)
	})
}

func put(t *testing.T, to net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	check.OK(t, err)
}

func take(t *testing.T, from net.Conn, size int) string {
	t.Helper()
	got := make([]byte, size)
	check.OK(t, from.SetReadDeadline(time.Now().Add(time.Hour)))
	_, err := io.ReadFull(from, got)
	check.OK(t, err)
	return string(got)
}

func TestEdgeAnswersBothEndsPingsAndOnlyOtherFramesAreUse(t *testing.T) {
	withKeptSocket(t, "\x89\x02hi", func(t *testing.T, visitor, app net.Conn, touches *atomic.Int64) {
		pong := []byte(take(t, app, 8))
		mask(pong[6:], pong[2:6])
		check.Equal(t, "the masked pong to the app", string(pong[:2])+string(pong[6:]), "\x8a\x82hi")

		put(t, visitor, "\x89\x82\x01\x01\x01\x01ih")
		check.Equal(t, "the pong to the visitor", take(t, visitor, 4), "\x8a\x02hi")
		for range 3 {
			began := time.Now()
			check.Equal(t, "the heartbeat", take(t, visitor, 2), "\x89\x00")
			check.Equal(t, "its pause", time.Since(began), heartbeatPause)
			put(t, visitor, "\x8a\x80mask")
		}
		synctest.Wait()
		check.Equal(t, "uses by heartbeats", touches.Load(), 0)

		for n, frame := range []string{"\x81\x81maskx", "\x88\x80mask"} {
			put(t, visitor, frame)
			synctest.Wait()
			check.Equal(t, "uses before the app reads", touches.Load(), int64(n+1))
			check.Equal(t, "the frame", take(t, app, len(frame)), frame)
		}
	})
}

func TestFramesPassUnchangedHoweverTheyAreCut(t *testing.T) {
	frames := "\x01\x00" + "\xc2\x7d" + strings.Repeat("\x89", 125) + "\x00\x7e\x01\x00" + strings.Repeat("\x8a", 256) +
		"\x80\x7f\x00\x00\x00\x00\x00\x01\x00\x01" + strings.Repeat("\x89", 65537) + "\x88\x00"
	for seed := range uint64(20) {
		withKeptSocket(t, "", func(t *testing.T, visitor, app net.Conn, _ *atomic.Int64) {
			go func() {
				sizes := rand.New(rand.NewPCG(seed, 0))
				for left := bytes.NewBufferString(frames); left.Len() > 0; {
					_, _ = app.Write(left.Next(1 + sizes.IntN(1<<sizes.IntN(12)))) // The reader finds what is missing.
				}
			}()
			if take(t, visitor, len(frames)) != frames {
				t.Errorf("with seed %d the frames changed", seed)
			}
		})
	}
}

func TestHeartbeatWaitsForTheEndOfAFrame(t *testing.T) {
	withKeptSocket(t, "\x81\x04ab", func(t *testing.T, visitor, app net.Conn, _ *atomic.Int64) {
		check.Equal(t, "the first half", take(t, visitor, 4), "\x81\x04ab")
		time.Sleep(3*heartbeatPause + time.Second)
		put(t, app, "cd")
		check.Equal(t, "the rest, and one ping", take(t, visitor, 4), "cd\x89\x00")
	})
}

func TestMalformedFrameEndsTheSocket(t *testing.T) {
	for _, frame := range []string{"\x89\x7e\x01\x00", "\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff", "\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff"} {
		withKeptSocket(t, "", func(t *testing.T, visitor, app net.Conn, _ *atomic.Int64) {
			put(t, visitor, frame)
			if n, err := app.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("after %q the app read %d bytes: %v", frame, n, err)
			}
		})
	}
}
