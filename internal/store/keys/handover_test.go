package keys

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// holder is one node's keys.
type holder struct {
	root *Root
	keys *Keys
	own  ed25519.PrivateKey
}

// newHolders returns nodes that all have the same root key and sealing key.
func newHolders(t *testing.T, count int) (all []holder) {
	private, public, err := GenerateRoot()
	check.OK(t, err)
	file, err := Generate()
	check.OK(t, err)
	for range count {
		var h holder
		h.root, err = ParseRoot(public)
		check.OK(t, errors.Join(err, h.root.SignWith(private)))
		h.keys, err = Parse(file)
		check.OK(t, err)
		_, h.own, err = ed25519.GenerateKey(nil)
		check.OK(t, err)
		all = append(all, h)
	}
	return all
}

func (h holder) succeed(t *testing.T, before Handover, distrust bool) (Successors, Handover) {
	next, err := before.Succeed(h.root, h.keys, distrust, []ed25519.PublicKey{h.own.Public().(ed25519.PublicKey)})
	check.OK(t, err)
	handover, err := ParseHandover(next.Handover)
	check.OK(t, err)
	return next, handover
}

func TestOnlyTheNodesThatAHandoverNamesGetItsPrivateKeys(t *testing.T) {
	nodes := newHolders(t, 2)
	member, removed := nodes[0], nodes[1]
	old := member.root.Public()
	next, handover := member.succeed(t, Handover{}, true)
	check.Equal(t, "key before it is adopted", member.root.Public(), old)
	sealed, err := next.Keys.Seal(map[string]string{"KEY": "new"})
	check.OK(t, err)
	for _, h := range []holder{member, member, removed} {
		files, err := handover.Adopt(h.root, h.keys, h.own)
		check.OK(t, err)
		_, err = h.keys.Unseal(sealed)
		isMember := h.root == member.root
		check.Equal(t, "signs, unseals and saves", []bool{h.root.CanSign() == nil, err == nil, files.Root != nil}, []bool{isMember, isMember, isMember})
		check.Equal(t, "trusts the new and the old", []bool{h.root.Trusts(next.Root.Public()), h.root.Trusts(old)}, []bool{true, false})
	}
}

func TestChainLeadsOnlyFromEarlierKeysAndOnlyIfEndorsed(t *testing.T) {
	node, stranger := newHolders(t, 1)[0], newHolders(t, 1)[0]
	first := node.root.Public()
	is := func(known ed25519.PublicKey) func(ed25519.PublicKey) bool {
		return func(k ed25519.PublicKey) bool { return k.Equal(known) }
	}
	_, second := node.succeed(t, Handover{}, false)
	_, sidetrack := node.succeed(t, Handover{}, false)
	_, err := second.Adopt(node.root, node.keys, node.own)
	check.OK(t, err)
	_, third := node.succeed(t, second, false)
	_, forged := stranger.succeed(t, second, false)
	check.Equal(t, "descends", []bool{
		third.DescendsFrom(is(first)), third.DescendsFrom(is(second.Current())),
		second.DescendsFrom(is(third.Current())), sidetrack.DescendsFrom(is(second.Current())), forged.DescendsFrom(is(second.Current())),
	}, []bool{true, true, false, false, false})
}

func TestWorkersKeyFileSharesNoKeyWithTheCluster(t *testing.T) {
	cluster := newHolders(t, 1)[0].keys
	file, err := cluster.ForWorker(1)
	check.OK(t, err)
	worker, err := Parse(file)
	check.OK(t, err)
	check.Equal(t, "same handshake key, vault, session key and token", []bool{
		worker.Handshake().Equal(cluster.Handshake()), worker.Vault("releases").Name() == cluster.Vault("releases").Name(),
		bytes.Equal(worker.SignSession(nil), cluster.SignSession(nil)), worker.Token("blog", 1) == cluster.Token("blog", 1),
	}, make([]bool, 4))
}
