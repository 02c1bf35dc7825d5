package tcp

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestEveryMessageOnAKeptConnectionIsUseBeforeTheAppReadsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, clientSide := net.Pipe()
		app, appSide := net.Pipe()
		var touches atomic.Int64
		go splice(clientSide, appSide, usage.Account{}, func() { touches.Add(1) })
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
