package deploy_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

const stablePointer = "channel/blog/stable"

// signedRecord is the stored form of a pointer.
type signedRecord struct {
	Record    json.RawMessage `json:"record"`
	Signature []byte          `json:"signature,omitempty"`
}

func stored(n *fakenode.Node, key string) string {
	return n.QuerySQL("catalog.db", fmt.Sprintf("SELECT value FROM entries WHERE key = '%s'", key))
}

func TestPointerThatIsUnsignedForgedOrReplayedIsLoggedAndIgnored(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		n.Run("promote", "blog", "v1", "--channel", "beta")
		toV1 := stored(n, stablePointer)
		a.Deploy()
		n.Stop()

		// Apart from its signature, this record is a valid later pointer to v1.
		earlier := check.Decode[signedRecord](t, toV1)
		later := strings.Replace(string(earlier.Record), `"serial":`, `"serial":9`, 1)
		signedWith := func(signature []byte) string {
			text, err := json.Marshal(signedRecord{Record: json.RawMessage(later), Signature: signature})
			check.OK(t, err)
			return string(text)
		}
		_, untrustedKey, err := ed25519.GenerateKey(nil)
		check.OK(t, err)
		for _, c := range []struct{ pointer, complaint string }{
			{later, "it is not signed"},
			{signedWith(nil), "it is not signed"},
			{signedWith(earlier.Signature), "no trusted key signed it"},
			{signedWith(ed25519.Sign(untrustedKey, []byte("torpor catalog\x00"+stablePointer+"\x00"+later))), "no trusted key signed it"},
			{stored(n, "channel/blog/beta"), "no trusted key signed it"},
			{toV1, "a later one has been seen"},
		} {
			n.ExecSQL("catalog.db", fmt.Sprintf("UPDATE entries SET value = x'%x' WHERE key = '%s'", c.pointer, stablePointer))
			n.Start()
			check.Contains(t, n.Output(), "ignored", stablePointer, c.complaint)
			a.AssertServes("v2")
			n.Stop()
		}
		n.Start()
		a.Deploy()
		a.AssertServes("v3")
	})
}
