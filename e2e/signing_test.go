package e2e

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const stablePointer = "channel/blog/stable"

// signedRecord is the stored form of a pointer.
type signedRecord struct {
	Record    json.RawMessage `json:"record"`
	Signature []byte          `json:"signature,omitempty"`
}

func (n *node) stored(key string) string {
	n.t.Helper()
	return n.querySQL("catalog.db", fmt.Sprintf("SELECT value FROM entries WHERE key = '%s'", key))
}

func (n *node) store(key, value string) {
	n.t.Helper()
	n.execSQL("catalog.db", fmt.Sprintf("UPDATE entries SET value = x'%x' WHERE key = '%s'", value, key))
}

func TestPointerThatIsUnsignedForgedOrReplayedIsLoggedAndIgnored(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	n.run("promote", "blog", "v1", "--channel", "beta")
	toV1 := n.stored(stablePointer)
	a.deploy()
	n.stop()

	// Apart from its signature, this record is a valid later pointer to v1.
	earlier := decode[signedRecord](t, toV1)
	later := strings.Replace(string(earlier.Record), `"serial":`, `"serial":9`, 1)
	signedWith := func(signature []byte) string {
		text, err := json.Marshal(signedRecord{Record: json.RawMessage(later), Signature: signature})
		must(t, err)
		return string(text)
	}
	_, untrustedKey, err := ed25519.GenerateKey(nil)
	must(t, err)
	for _, c := range []struct{ pointer, complaint string }{
		{later, "it is not signed"},
		{signedWith(nil), "it is not signed"},
		{signedWith(earlier.Signature), "no trusted key signed it"},
		{signedWith(ed25519.Sign(untrustedKey, []byte("torpor catalog\x00"+stablePointer+"\x00"+later))), "no trusted key signed it"},
		{n.stored("channel/blog/beta"), "no trusted key signed it"},
		{toV1, "a later one has been seen"},
	} {
		n.store(stablePointer, c.pointer)
		n.start()
		contains(t, n.Output(), "ignored", stablePointer, c.complaint)
		a.assertServes("v2")
		n.stop()
	}
	n.start()
	a.deploy()
	a.assertServes("v3")
}

func TestRetryCannotBeUsedTwice(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	n.exits(1, "retry", "blog")
	first := n.stored("retry/blog")
	n.exits(1, "retry", "blog")
	n.stop()
	a.turnOff("fail@v2")
	n.store("retry/blog", first)
	n.start()
	a.assertDown(2)
	contains(t, n.Output(), "ignored", "a later one has been seen")
	equal(t, "starts", a.story("start"), "start v1, start v2, start v2, start v2")
}

func TestRetiredKeyStillVerifies(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	n.stop()
	retired, err := os.ReadFile(n.private("root.pub"))
	must(t, err)
	private, public, err := keys.GenerateRoot()
	must(t, err)
	must(t, os.WriteFile(n.private("root.key"), private, 0o600))
	must(t, os.WriteFile(n.private("root.pub"), public, 0o600))
	contains(t, fmt.Sprint(n.Start()), "exit status 1", "root.pub")

	must(t, os.WriteFile(n.private("root.pub"), append(public, retired...), 0o600))
	n.start()
	a.assertServes("v1")
	a.deploy()
	a.order("rollback")
	a.assertServes("v1")
	lacks(t, n.Output(), "ignored")
}

func TestNodeWithNoRootKeyServesAndRefusesOrders(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog")
	a.turnOn("fail@v2")
	a.failsToDeploy()
	n.stop()
	must(t, os.Remove(n.private("root.key")))
	n.start()
	const revision = "SELECT revision FROM clock"
	before := n.querySQL("catalog.db", revision)

	for _, args := range [][]string{{"deploy", a.dir}, {"promote", "blog", "v2", "--retry"}, {"rollback", "blog"}, {"retry", "blog"}} {
		contains(t, n.exits(1, args...), "no root key", "private/root.key")
	}
	_, err := n.api().Promote(t.Context(), "blog", name.Stable, types.Promotion{Release: 1})
	equal(t, "kind of error, which stands for 503", fault.KindOf(err), fault.Unavailable)
	equal(t, "revision of the catalog", n.querySQL("catalog.db", revision), before)
	equal(t, "releases on disk", len(a.releaseDirs()), 2)
	equal(t, "a new key was made", exists(n.private("root.key")), false)
	a.assertServes("v1")
}

func TestFailureBookOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.downed("blog")
	n.stop()
	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' + 1)`)
	contains(t, fmt.Sprint(n.Start()), "exit status 1", "the rollout state of blog", "run a newer torpor")
	n.assertNothingRuns()

	n.execSQL("journal.db", `UPDATE books SET book = json_set(book, '$.format', book ->> 'format' - 1)`)
	n.start()
	a.assertDown(2)
}
