package recovery

import (
	"context"
	"errors"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// EnsureKey gives a state its recovery key, unless it has one.
func EnsureKey(s *statedir.State) error {
	own := s.Recovery()
	if own.Key.IsZero() {
		own.Key = keys.NewRecoveryKey()
		own.Releases = keys.NewRecoveryKey()
	}
	return s.SetRecovery(own)
}

// ExportKey returns the recovery key, and records that a user has it. With replace it first makes a new key,
// and deletes the copy under the old key. It also uploads the state; [Uploader.Status] reports the outcome.
func (u *Uploader) ExportKey(ctx context.Context, replace bool) (key keys.RecoveryKey, _ error) {
	err := u.withUploadLock(ctx, func() error {
		if replace {
			if err := u.replaceKey(ctx); err != nil {
				return err
			}
		}
		if err := u.flush(ctx); err != nil && ctx.Err() != nil {
			return err
		}
		own := u.cfg.State.Recovery()
		own.Exported = true
		key = own.Key
		return u.cfg.State.SetRecovery(own)
	})
	return key, err
}

// replaceKey makes a new recovery key. The copy under the old key is deleted only once
// there is a copy under the new key. The caller holds u.uploadLock.
func (u *Uploader) replaceKey(ctx context.Context) error {
	err := u.CheckOwner(ctx)
	if err == nil {
		err = u.flush(ctx)
	}
	own := u.cfg.State.Recovery()
	switch {
	case errors.Is(err, ErrBehind): // The bucket has the only copy of the later state, so that copy stays.
	case err != nil:
		return fault.Conflict.Errorf("the recovery key was not replaced: %w", err)
	default:
		own.Former = own.Key
	}
	own.Key = keys.NewRecoveryKey()
	own.Exported = false
	own.Behind = ""
	u.upload = nil
	defer u.Notify()
	return u.cfg.State.SetRecovery(own)
}

// Retire deletes the copy that a node kept while it stood alone, and forgets the key.
// Restoring that copy would take a cluster's instances away from their owners.
func Retire(ctx context.Context, b bucket.Bucket, s *statedir.State) error {
	own := s.Recovery()
	for _, key := range []keys.RecoveryKey{own.Former, own.Key} {
		if key.IsZero() {
			continue
		}
		if err := retire(ctx, placeOf(b, key), s.Node); err != nil {
			return err
		}
	}
	return s.SetRecovery(statedir.Recovery{})
}
