package etcd

import (
	"context"
	"crypto/sha256"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/torpor-host/torpor/internal/store/catalog"
)

// An etcd that has been restored from a snapshot gives out the same revisions a second
// time. To detect that, each commit leaves a fingerprint under a key of its own, which
// compaction does not remove. The keys form a ring of this size.
const fingerprints = 10_000

// fingerprint identifies a commit by its first write.
type fingerprint struct {
	Key string `json:"key"`
	Sum string `json:"sum"` // of the value
}

func fingerprintOf(w write) fingerprint {
	return fingerprint{Key: w.Key, Sum: fmt.Sprintf("%.16x", sha256.Sum256(w.Value))}
}

func (c *Client) putFingerprint(of commit) clientv3.Op {
	var first write
	if len(of.Writes) > 0 {
		first = of.Writes[0]
	}
	return c.put(fmt.Sprintf("%s%d", pastDir, of.Number%fingerprints), encode(fingerprintOf(first)))
}

// Confirm checks that a node's copy of the catalog matches etcd's history at a revision.
// get reads an entry of the copy. Confirm returns [catalog.ErrDiverged] if they differ.
// It cannot tell if the copy is more than 10,000 commits old.
func (c *Client) Confirm(ctx context.Context, revision catalog.Revision, get func(context.Context, string) (catalog.Entry, error)) error {
	found, err := c.read(ctx, c.get(pastDir, clientv3.WithPrefix(), clientv3.WithMaxModRev(int64(revision)),
		clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortDescend), clientv3.WithLimit(1)))
	if err != nil || found.one(0) == nil {
		return err
	}
	theirs, err := decode[fingerprint](found.one(0))
	if err != nil {
		return err
	}
	ours, err := get(ctx, theirs.Key)
	if err == nil && (catalog.Revision(found.one(0).ModRevision) != revision || fingerprintOf(write(ours.Write)) != theirs) {
		return c.errRewound()
	}
	return err
}
