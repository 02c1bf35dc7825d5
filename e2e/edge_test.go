package e2e

import (
	"net/http"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestExactHostWinsOverAWildcard(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.sleeper("sites", `hosts = ["*.example.com"]`)
	n.sleeper("shop", `hosts = ["shop.example.com"]`).add("acme")
	for host, want := range map[string]string{
		"any.example.com": "sites", "shop.example.com": "shop", "SHOP.Example.COM:8080": "shop",
		"sites.localhost": "sites", "acme.shop.localhost": "shop/acme",
	} {
		check.Equal(t, "instance for "+host, served(t, n.get(host)).body, want)
	}
	answered(t, n.get("example.com"), http.StatusNotFound, "unknown-host")
	answered(t, n.get("other.shop.localhost"), http.StatusNotFound, "unknown-host")
}

func TestRequestArrivesUnchangedInEitherProtocol(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	apps := map[string]*app{"HTTP/1.1": n.deploy("plain"), "HTTP/2.0": n.deploy("grpc", `protocol = "h2c"`)}
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	const target = "/q/%2F/x//y/?describe&a=1;b=2"
	for _, n.visitors = range []*http.Transport{n.visitors, h2c} {
		for protocol, a := range apps {
			a.order("sleep")
			r := served(t, a.get(target, "Torpor-Schedule", "forged", "X-Forwarded-Host", "forged"))
			check.Equal(t, "request", r.body, protocol+" "+target+" host="+a.host+" forwarded=http://"+a.host+" torpor=")
		}
		n.visitors.CloseIdleConnections()
	}
}

func TestWebSocketIsUntouchedWhileAnotherAppComesAndGoes(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("chat")
	conn := a.openSocket()
	b := n.app("other")
	for _, args := range [][]string{
		{"deploy", b.dir}, {"instance", "add", "other/acme"}, {"deploy", b.dir}, {"app", "rm", "other"},
		{"instance", "add", "chat/acme"}, {"rm", "chat/acme"}, {"instance", "set", "chat", "--add-host", "chat.example.com"},
	} {
		n.run(args...)
		assertEchoes(t, conn)
	}
	a.assertHistory("wake")
}

func TestPublishedPortObeysTheInstalledAddressLists(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	address := n.freeAddress()
	a := n.sleeper("mail", greets, publishes(address))
	for _, rule := range []string{`access.deny = ["127.0.0.0/8"]`, `access.allow = ["203.0.113.0/24"]`} {
		a.configure(greets, publishes(address), rule)
		a.deploy("--no-wake")
		dial(t, address).isClosed()
	}
	a.assertHistory("wake sleep")
	a.configure(greets, publishes(address), `access.allow = ["127.0.0.0/8"]`)
	a.deploy("--no-wake")
	assertGreets(t, address, "mail")
}
