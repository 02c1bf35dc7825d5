package catalog

import (
	"encoding/json"
	"fmt"

	"github.com/torpor-host/torpor/internal/name"
)

// format versions the keys and the records together.
const format = 1

// A key is KIND/APP, then /NAME unless it is about the app or its default instance.
const (
	headKey      = "head"
	kindRelease  = "release"
	kindChannel  = "channel"
	kindInstance = "instance"
	kindSecrets  = "secrets"
	kindLeftover = "leftover"
)

type head struct {
	Format int `json:"format"`
}

// Tx collects the writes of one [Catalog.Update]. The last write to a key wins.
type Tx struct{ writes []Write }

// PutRelease adds a release.
func (tx *Tx) PutRelease(r *Release) { tx.put(key(kindRelease, r.App, r.Number.String()), r) }

// DeleteRelease removes a release.
func (tx *Tx) DeleteRelease(r *Release) { tx.delete(key(kindRelease, r.App, r.Number.String())) }

// PutChannel makes or moves a channel.
func (tx *Tx) PutChannel(app name.App, channel name.Channel, c Channel) {
	tx.put(key(kindChannel, app, string(channel)), c)
}

// DeleteChannel removes a channel.
func (tx *Tx) DeleteChannel(app name.App, channel name.Channel) {
	tx.delete(key(kindChannel, app, string(channel)))
}

// PutInstance adds or replaces an instance.
func (tx *Tx) PutInstance(i *Instance) { tx.put(key(kindInstance, i.Name.App(), i.Name.Local()), i) }

// DeleteInstance removes an instance.
func (tx *Tx) DeleteInstance(i name.Instance) { tx.delete(key(kindInstance, i.App(), i.Local())) }

// PutSecrets replaces the secrets of a scope; see [Catalog.Secrets].
func (tx *Tx) PutSecrets(scope name.Instance, s Secrets) {
	tx.put(key(kindSecrets, scope.App(), scope.Local()), s)
}

// DeleteSecrets removes the secrets of a scope.
func (tx *Tx) DeleteSecrets(scope name.Instance) {
	tx.delete(key(kindSecrets, scope.App(), scope.Local()))
}

// PutLeftover records a removed instance's data.
func (tx *Tx) PutLeftover(l Leftover) { tx.put(key(kindLeftover, l.Instance.App(), l.ID.String()), l) }

// DeleteLeftover forgets data that has been deleted or reused.
func (tx *Tx) DeleteLeftover(l Leftover) {
	tx.delete(key(kindLeftover, l.Instance.App(), l.ID.String()))
}

func key(kind string, app name.App, rest string) string {
	if rest == "" {
		return kind + "/" + string(app)
	}
	return kind + "/" + string(app) + "/" + rest
}

func (tx *Tx) put(key string, record any) {
	value, err := json.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("catalog: encode %s: %v", key, err)) // Every record type encodes.
	}
	tx.writes = append(tx.writes, Write{Key: key, Value: value})
}

func (tx *Tx) delete(key string) { tx.writes = append(tx.writes, Write{Key: key}) }
