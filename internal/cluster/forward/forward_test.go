package forward

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/catalog/catalogtest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const self, other name.ID = 1, 2

func update(t *testing.T, p *Peers, change func(*catalog.Tx)) {
	check.OK(t, p.catalog.Update(t.Context(), func(tx *catalog.Tx) error {
		change(tx)
		return nil
	}))
}

func place(tx *catalog.Tx, n name.Instance, node name.ID, epoch uint64) {
	tx.PutInstance(&catalog.Instance{Name: n, ID: name.NewID(), Channel: name.Stable, Node: node, Epoch: epoch})
}

// run runs a test on fake time, on one of two nodes. The other has a lease but never answers, and nothing
// is dialled. The app blog speaks HTTP/1.1, and grpc speaks HTTP/2.
func run(t *testing.T, test func(*testing.T, *Peers)) {
	synctest.Test(t, func(t *testing.T) {
		c := catalogtest.Open(t)
		members, err := membership.New(membership.Config{Self: catalog.Node{ID: self}, Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Catalog: c})
		check.OK(t, err)
		p := New(c, members, func() bool { return false })
		update(t, p, func(tx *catalog.Tx) {
			tx.PutNode(&catalog.Node{ID: other, Name: "other"})
			m, h2c := manifest.Default(), manifest.Default()
			h2c.Protocol = manifest.H2C
			for app, m := range map[name.App]*manifest.Manifest{"blog": m, "grpc": h2c} {
				m.Name = app
				tx.PutRelease(&catalog.Release{App: app, Number: 1, Manifest: m})
				tx.PutChannel(app, name.Stable, rollout.Pointer{Release: 1, Serial: tx.NextSerial()})
				place(tx, app.Default(), other, 3)
				place(tx, app.Default()+"/acme", other, 0)
			}
			place(tx, "blog/here", self, 3)
		})
		test(t, p)
	})
}

func linkTo(p *Peers, n name.Instance) *proxy.Upstream {
	pass, _ := p.Route(n)
	return pass.Target()
}

// survey runs the forwarder for a while.
func survey(t *testing.T, p *Peers, d time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), d+surveyEvery/2)
	defer cancel()
	p.Run(ctx)
}

func TestOnlyAnotherNodesInstanceIsForwardedAndOnlyUntilAHandover(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		_, route := p.Route("blog")
		check.Equal(t, "route", route, fmt.Sprint("blog 3 ", p.catalog.Revision()))
		for _, n := range []name.Instance{"blog/here", "blog/missing"} {
			pass, _ := p.Route(n)
			check.Equal(t, "pass for "+string(n), pass, nil)
		}
		p.retired = func() bool { return true }
		pass, _ := p.Route("blog")
		check.Equal(t, "pass after a handover", pass, nil)
	})
}

func TestInstancesShareALinkUnlessTheySpeakHTTP2(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		check.Equal(t, "HTTP/1.1 instances share a link", linkTo(p, "blog") == linkTo(p, "blog/acme"), true)
		check.Equal(t, "HTTP/2 instances share a link", linkTo(p, "grpc") == linkTo(p, "grpc/acme"), false)
	})
}

func TestHTTP2LinkIsKeptOnlyWhileItIsUsed(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		used, unused := linkTo(p, "grpc"), linkTo(p, "grpc/acme")
		time.Sleep(keepLink)
		linkTo(p, "grpc")
		p.peer(other).heard = time.Now() // Otherwise the silence would cut every link.
		survey(t, p, surveyEvery)
		check.Equal(t, "the used link is kept", linkTo(p, "grpc") == used, true)
		check.Equal(t, "the unused link is kept", linkTo(p, "grpc/acme") == unused, false)
	})
}

func TestPeerIsCutAfterALongSilenceOrOnceItIsRemoved(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		first := p.peer(other)
		survey(t, p, maxSilence)
		check.OK(t, first.open.Err())
		survey(t, p, surveyEvery)
		check.Equal(t, "state of a silent peer", first.open.Err(), context.Canceled)

		second := p.peer(other)
		check.OK(t, second.open.Err())
		update(t, p, func(tx *catalog.Tx) { tx.DeleteNode(other) })
		survey(t, p, surveyEvery)
		check.Equal(t, "state of a removed peer", second.open.Err(), context.Canceled)
	})
}

func TestForwardedRequestIsTakenOnlyIfItCannotGoInACircle(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		for _, c := range []struct {
			why         string
			meant, host name.Instance // the instance that the sender found for the host, and the one that this node finds
			epoch       uint64
			ahead       catalog.Revision // how far the sender's catalog is ahead
			want        bool
		}{
			{"this node is the owner, though its catalog is behind", "blog/here", "blog/here", 3, 1, true},
			{"this node knows a later owner", "blog", "blog", 2, 0, true},
			{"another node owns that epoch", "blog", "blog", 3, 0, false},
			{"the sender knows a later epoch", "blog/here", "blog/here", 4, 1, false},
			{"the host has gone", "blog/gone", "", 0, -1, true},
			{"the host has not arrived", "blog/new", "", 0, 1, false},
			{"the host has passed to another instance", "blog/here", "blog", 3, -1, false},
			{"the instance was made again elsewhere", "blog/acme", "blog/acme", 5, -1, true},
			{"the instance has not moved here yet", "blog/acme", "blog/acme", 1, 1, false},
		} {
			route := fmt.Sprintf("%s %d %d", c.meant, c.epoch, p.catalog.Revision()+c.ahead)
			check.Equal(t, "taken when "+c.why, p.Agree(t.Context(), route, func() (name.Instance, bool) { return c.host, c.host != "" }), c.want)
		}
		check.Equal(t, "taken with half a route", p.Agree(t.Context(), "blog", func() (name.Instance, bool) { return "blog", true }), false)
	})
}

func TestForwardedRequestWaitsForTheCatalogToCatchUp(t *testing.T) {
	run(t, func(t *testing.T, p *Peers) {
		route, taken := fmt.Sprint("blog 4 ", p.catalog.Revision()+1), make(chan bool, 1)
		go func() { taken <- p.Agree(t.Context(), route, func() (name.Instance, bool) { return "blog", true }) }()
		synctest.Wait()
		update(t, p, func(tx *catalog.Tx) { place(tx, "blog", self, 4) })
		check.Equal(t, "taken once the instance has moved here", <-taken, true)
	})
}
