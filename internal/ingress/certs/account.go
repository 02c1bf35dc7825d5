package certs

import (
	"context"
	"errors"
	"path"

	"github.com/caddyserver/certmagic"
)

// storedFile is a file in certmagic's storage.
type storedFile struct {
	Key     string `json:"key"`
	Content []byte `json:"content"`
}

// shareAccount adopts the cluster's ACME account if this node has none, and
// offers this node's account if the cluster has none.
func (a *authority) shareAccount(ctx context.Context) error {
	a.adopting.Lock()
	defer a.adopting.Unlock()
	if own := a.accountFiles(ctx); len(own) > 0 {
		return write(ctx, a.shared, accountRecord, own, func(*[]storedFile) bool { return true })
	}
	theirs, _, err := read[[]storedFile](ctx, a.shared, accountRecord)
	if theirs == nil {
		return err
	}
	return a.storeAll(ctx, *theirs)
}

// accountFiles returns this node's account files. It returns none unless they
// are complete, with a registration and a key.
func (a *authority) accountFiles(ctx context.Context) (files []storedFile) {
	keys, _ := a.storage.List(ctx, path.Join("acme", certmagic.StorageKeys.Safe(a.key), "users"), true) // At first there is no such directory.
	for _, key := range keys {
		if kind := path.Ext(key); kind != ".json" && kind != ".key" {
			continue
		}
		if content, err := a.storage.Load(ctx, key); err == nil {
			files = append(files, storedFile{Key: key, Content: content})
		}
	}
	if len(files)%2 != 0 {
		return nil
	}
	return files
}

func (a *authority) storeAll(ctx context.Context, files []storedFile) (err error) {
	for _, f := range files {
		err = errors.Join(err, a.storage.Store(ctx, f.Key, f.Content))
	}
	return err
}
