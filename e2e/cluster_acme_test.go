package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// accountKeys returns the keys of the node's accounts with an authority.
func (n *node) accountKeys() (keys []string) {
	paths, _ := filepath.Glob(filepath.Join(n.State(), "private", "certificates", "acme", "*", "users", "*", "*.key"))
	for _, path := range paths {
		keys = append(keys, readFile(n.t, path))
	}
	return keys
}

func TestNodesOrderEachCertificateOnceAndServeItWithoutEtcd(t *testing.T) {
	t.Parallel()
	for _, blocked := range []string{"http-01", "tls-alpn-01"} {
		t.Run("without "+blocked, func(t *testing.T) {
			t.Parallel()
			c, n := newCluster(t), newNode(t)
			first := pebble{lifetime: ninetyDays, blocked: blocked}.start(n) // Every challenge comes to this node.
			site := n.site("site", `static = [{ path = "/", dir = "." }]`, `hosts = ["one.test", "two.test"]`)
			site.deploy()
			earlier := first.issued("site.apps.test")
			n.stop()
			authority := n.Flags[slices.Index(n.Flags, "--acme-directory"):]
			c.prepare(n)
			n.start()

			other := newNode(t)
			second := entrance{t: t, addr: other.spareAddress()}
			other.Flags = slices.Concat(other.Flags, []string{"--domain", "apps.test", "--https", second.addr}, authority)
			c.enrol(other, c.Add)
			c.awaitAllUp()
			eventually(t, "what the first had alone is copied", func() bool { return len(other.certificates()) == 1 && len(other.accountKeys()) == 1 })
			check.Equal(t, "shows the earlier one", earlier.Equal(second.issued("site.apps.test")), true)

			atOnce := background(func() bool { return first.shown("two.test") != nil })
			one, two := second.issued("one.test"), second.issued("two.test")
			atOnce()
			check.Equal(t, "both show the same", two.Equal(first.issued("two.test")), true)
			eventually(t, "the first has a copy with no visit", func() bool { return len(n.certificates()) == 3 })
			orders := func() int { return strings.Count(n.Output()+other.Output(), "got a certificate") }
			eventually(t, "the orders are logged", func() bool { return orders() >= 2 })
			check.Equal(t, "orders", orders(), 2)
			check.Equal(t, "accounts", other.accountKeys(), n.accountKeys())

			n.stop()
			c.Etcd.Stop()
			n.start()
			check.Equal(t, "shows the other's without etcd", one.Equal(first.shown("one.test")), true)
			const pemInJSON = "LS0tLS1CRUdJTi"
			stored := readFile(t, filepath.Join(c.Etcd.Data(), "member", "snap", "db"))
			check.Equal(t, "etcd has certificates, and any in the clear", []bool{strings.Contains(stored, "/certificate/"), strings.Contains(stored, pemInJSON)}, []bool{true, false})
			check.OK(t, c.Etcd.Start())
		})
	}
}
