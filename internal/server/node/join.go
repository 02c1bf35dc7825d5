package node

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"maps"
	"slices"

	"github.com/torpor-host/torpor/internal/cluster/membership"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// Join uses a join token to make the state directory of a new member of a
// cluster. It returns the flags that `torpor serve` then needs, and whether the node is a worker.
func Join(ctx context.Context, dir statedir.Dir, token string, who Identity) (flags []string, worker bool, err error) {
	if err := cmp.Or(membership.CheckToken(token), membership.CheckAddress(cmp.Or(who.Advertise, who.Peer))); err != nil {
		return nil, false, err
	}
	who.Name = who.NameOrHost()
	var joined membership.Joined
	var refusal error
	err = statedir.Join(ctx, dir, func(id name.ID, key ed25519.PrivateKey) (statedir.Membership, error) {
		joined, refusal = membership.Join(ctx, token, who.record(id, who.Peer), key)
		return statedir.Membership{Cluster: joined.Cluster, Keys: joined.Keys, Entries: joined.Entries, Revision: joined.Revision}, refusal
	})
	switch {
	case err != nil && joined.Cluster != 0:
		return nil, false, membership.Unfinished(who.Name, err)
	case err != nil:
		return nil, false, cmp.Or(refusal, err)
	}
	return append(joined.Settings, who.flags()...), joined.Worker, nil
}

func (i Identity) flags() []string {
	flags := []string{"--peer", i.Peer}
	if i.Advertise != "" {
		flags = append(flags, "--advertise", i.Advertise)
	}
	for _, key := range slices.Sorted(maps.Keys(i.Labels)) {
		flags = append(flags, "--label", key+"="+i.Labels[key])
	}
	return flags
}
