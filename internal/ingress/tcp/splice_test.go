package tcp

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestEveryMessageOnAKeptConnectionIsUseBeforeTheAppReadsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, clientSide := net.Pipe()
		app, appSide := net.Pipe()
		var touches atomic.Int64
		go (&joint{client: clientSide, app: appSide}).splice(usage.Account{}, func() { touches.Add(1) })
		for n, size := range []int{1, smallMessage, 1} {
			_, err := client.Write(make([]byte, size))
			check.OK(t, err)
			synctest.Wait()
			check.Equal(t, "uses", touches.Load(), int64(n+1))
			_, err = io.ReadFull(app, make([]byte, size))
			check.OK(t, err)
		}
		check.OK(t, client.Close())
	})
}

func TestDependentsConnectionIsPassedOnOnceWhatWasReadIsWrittenAndIsClosedIfThatTakesTooLong(t *testing.T) {
	const drain = time.Minute
	for stall, wantPassed := range map[time.Duration]bool{drain - 1: true, drain + 1: false} {
		synctest.Test(t, func(t *testing.T) {
			client, clientSide := net.Pipe()
			app, appSide := net.Pipe()
			s := New(catalog.Part{}, nil, nil, nil, nil, nil)
			pass := gate.New[*proxy.Upstream](nil, func() {}).CarryKept(nil)
			go s.carryForDependent(Connection{}, &joint{client: clientSide, app: appSide}, pass, drain)
			_, err := io.WriteString(client, "query")
			check.OK(t, err)

			var isOpen atomic.Bool
			s.HandOver(func(Connection) { isOpen.Store(clientSide.SetDeadline(time.Time{}) == nil) })
			time.Sleep(stall)
			_, err = io.ReadFull(app, make([]byte, len("query")))
			synctest.Wait()
			check.Equal(t, "the app got the query, and the connection was passed on open", [2]bool{err == nil, isOpen.Load()}, [2]bool{wantPassed, wantPassed})
		})
	}
}

// socketPair returns both ends of a connection on loopback.
func socketPair(t *testing.T) (dialled, accepted *net.TCPConn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check.OK(t, err)
	dialled, err = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	check.OK(t, err)
	accepted, err = l.AcceptTCP()
	check.OK(t, errors.Join(err, l.Close()))
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled, accepted
}

func TestReplyOutlastsAHalfCloseThatAnEarlierProcessHasPassedOn(t *testing.T) {
	client, clientSide := socketPair(t)
	appSide, app := socketPair(t)
	check.OK(t, errors.Join(client.CloseWrite(), appSide.CloseWrite()))
	_, err := io.WriteString(app, "reply")
	check.OK(t, errors.Join(err, app.Close()))

	j, count := &joint{client: clientSide, app: appSide}, func(int64) {}
	j.pump(appSide, clientSide, count, nil)
	j.pump(clientSide, appSide, count, nil)
	reply, err := io.ReadAll(client)
	check.OK(t, err)
	check.Equal(t, "the reply", string(reply), "reply")
}
