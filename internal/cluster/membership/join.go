package membership

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

const (
	// joinTimeout bounds the wait for each answer. The first answer waits for a commit.
	joinTimeout = time.Minute
	maxPage     = 8 << 20
)

// Welcome is what a joining node receives, besides the catalog.
type Welcome struct {
	Cluster name.ID           `json:"cluster"`
	Keys    map[string][]byte `json:"keys"` // the new node's key files, by name
	Worker  bool              `json:"worker,omitzero"`
	// Settings are the inviting node's flags for `torpor serve` that the new node needs too.
	Settings []string `json:"settings"`
}

// Joined is everything needed to make a new member's state directory.
type Joined struct {
	Welcome
	Entries  []catalog.Entry
	Revision catalog.Revision
}

// In a join, the new node sends an application. The inviting node answers with a
// decision and then, unless it refuses, with the catalog in pages.
type (
	application struct {
		Secret []byte       `json:"secret"`
		Node   catalog.Node `json:"node"` // the inviting node replaces its key with the connection's
	}
	decision struct {
		Welcome Welcome    `json:"welcome,omitzero"`
		Refusal string     `json:"refusal,omitzero"`
		Kind    fault.Kind `json:"kind,omitzero"`
	}
	page struct {
		Entries  []catalog.Entry  `json:"entries"`
		Revision catalog.Revision `json:"revision,omitzero"` // set only in the last page
	}
)

// Join uses a token to add a node to the inviting node's cluster. key is the new node's own.
func Join(ctx context.Context, tokenText string, node catalog.Node, key ed25519.PrivateKey) (joined Joined, err error) {
	t, err := parseToken(tokenText)
	if err != nil {
		return joined, err
	}
	own, err := selfSigned(key)
	if err != nil {
		return joined, err
	}
	secure, err := connect(ctx, own, t.address, joins, func(key ed25519.PublicKey) bool { return sha256.Sum256(key) == t.fingerprint })
	if err != nil {
		return joined, fault.Unavailable.Errorf("the node that made the token cannot be reached at %s: %w; check that it runs, and its --peer and --advertise", t.address, err)
	}
	defer func() { _ = secure.Close() }()
	defer context.AfterFunc(ctx, func() { _ = secure.Close() })()
	w := newWire(secure, maxPage)
	w.timeout = joinTimeout

	var answer decision
	if err = send(w, application{Secret: t.secret[:], Node: node}); err == nil {
		answer, err = receive[decision](w)
	}
	if answer.Refusal != "" {
		return joined, answer.Kind.Errorf("%s", answer.Refusal)
	}
	for joined.Welcome = answer.Welcome; err == nil && joined.Revision == 0; {
		var next page
		next, err = receive[page](w)
		joined.Entries, joined.Revision = append(joined.Entries, next.Entries...), next.Revision
	}
	if err != nil {
		return Joined{}, Unfinished(node.Name, err)
	}
	return joined, nil
}

// Unfinished adds the remedy to the error of a join that may have left the new node's record in the catalog.
func Unfinished(node name.Node, err error) error {
	return fmt.Errorf("the join broke off: %w. If `torpor node ls` on a member shows %s, run `torpor node rm %[2]s` there; then join with a new token", err, node)
}
