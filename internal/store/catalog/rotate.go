package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// Rekey signs again every record that a trusted key has signed, and seals all secrets again. The rest of the
// transaction uses the given keys too. Rekey returns how many records it signed, and how many scopes it sealed.
func (c *Catalog) Rekey(ctx context.Context, tx *Tx, root Root, sealer Sealer) (signed, sealed int, err error) {
	tx.trust.Root = root
	tx.trust.Sealer = sealer
	_, err = c.store.List(ctx, func(e Entry) error {
		if kind, _, _ := strings.Cut(e.Key, "/"); !isSigned(kind) {
			return nil
		}
		if record, err := c.trust.verify(e.Write); err == nil {
			tx.putSigned(e.Key, json.RawMessage(record))
			signed++
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	for _, app := range c.Apps() {
		for scope, s := range c.AllSecrets(app) {
			if s, err = tx.sealFor(s, nil); err != nil { // The update adds the readers back.
				return 0, 0, fmt.Errorf("%s: %w", scope, err)
			}
			tx.PutSecrets(scope, s)
			sealed++
		}
	}
	return signed, sealed, nil
}

// Handover returns the value of [HandoverKey], or nil.
func (c *Catalog) Handover() []byte {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.handover
}

// PutHandover replaces the value of [HandoverKey].
func (tx *Tx) PutHandover(value []byte) {
	tx.writes = append(tx.writes, Write{Key: HandoverKey, Value: value})
}
