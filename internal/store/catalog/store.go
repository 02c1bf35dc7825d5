package catalog

import (
	"context"
	"errors"
)

// Store is the revisioned key-value store under a [Catalog]. Package storetest
// tests every implementation against this contract.
type Store interface {
	// List calls fn for every entry, as of one revision, which it returns.
	List(ctx context.Context, fn func(Entry) error) (Revision, error)

	// Commit applies all of the writes or none, durably, and returns the new
	// revision. It returns [ErrStale] unless the guard holds. After any error
	// but [ErrUnknown], nothing has changed.
	Commit(ctx context.Context, guard Guard, writes []Write) (Revision, error)

	// Watch calls fn repeatedly with the changes after the given revision, until ctx ends
	// or fn fails. A call may merge several commits, but never splits one. Watch returns
	// [ErrCompacted] if the store no longer has the changes.
	Watch(ctx context.Context, after Revision, fn func([]Entry, Revision) error) error
}

// Revision orders a store's commits. It may rise by more than one.
type Revision int64

// Write sets a key, or with a nil Value deletes it.
type Write struct {
	Key   string
	Value []byte
}

// Entry is a key's latest write.
type Entry struct {
	Write
	Revision Revision
}

// Guard is the condition for a commit: Key was last set at Revision. If Revision is zero, Key must be absent.
type Guard struct {
	Key      string
	Revision Revision
}

// The errors of a [Store].
var (
	ErrStale     = errors.New("the catalog changed meanwhile")
	ErrCompacted = errors.New("the catalog no longer has that revision")
	// ErrLive refuses a commit that was to be made only while a node has no lease.
	ErrLive = errors.New("the node has a lease again")
	// ErrUnknown marks a failed commit that may nevertheless have taken effect.
	ErrUnknown = errors.New("the change may have been made or not, so look before you repeat it")
	// ErrDiverged means that a store's history differs from the history that was read from it earlier.
	ErrDiverged = errors.New("it is not the catalog that this node has followed")
)
