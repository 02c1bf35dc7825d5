package launcher

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
)

func TestReplicaThatJoinsLateInAnIntervalSharesItsLoad(t *testing.T) {
	newReplica := func() *replica {
		dial := func(context.Context) (net.Conn, error) { conn, _ := net.Pipe(); return conn, nil }
		return &replica{server: &server{upstream: proxy.NewUpstream(proxy.Config{Dial: dial, MaxWait: time.Minute})}}
	}
	busy := newReplica()
	late := newReplica()
	set := proxy.NewBalanced(nil)
	set.Route([]*proxy.Upstream{busy.upstream})

	var m gauge
	err := set.Splice(t.Context(), 0, true, func(net.Conn) {
		for range samples - 1 {
			m.sample([]*replica{busy})
		}
		m.sample([]*replica{busy, late})
	})
	if load, known := m.read(manifest.MetricConcurrency, []*replica{busy, late}); err != nil || load != 0.5 || !known {
		t.Errorf("one connection among two replicas: got a load of %v, known %v, error %v; want 0.5", load, known, err)
	}
}
