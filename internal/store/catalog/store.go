package catalog

import (
	"context"
	"errors"
)

// Store is the revisioned key-value store under a [Catalog]. Package storetest
// holds every implementation to this contract.
type Store interface {
	// List calls fn for every entry, as of one revision, which it returns.
	List(ctx context.Context, fn func(Entry) error) (Revision, error)

	// Commit applies all of the writes or none, durably, and returns the new
	// revision. It returns [ErrStale] unless the guard holds. After any error
	// but [ErrUnknown], nothing has changed.
	Commit(ctx context.Context, guard Guard, writes []Write) (Revision, error)

	// Watch calls fn with what has changed after the given revision, again and
	// again until ctx ends or fn fails. A call may merge several commits but
	// never splits one. It returns [ErrCompacted] if the changes are forgotten.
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

// Guard holds if Key was last set at Revision or, for zero, is absent.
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
	// ErrUnknown marks a failed commit that may have been made all the same.
	ErrUnknown = errors.New("the change may have been made or not, so look before you repeat it")
	// ErrDiverged means that a store's history is not the one that has been read from it.
	ErrDiverged = errors.New("it is not the catalog that this node has followed")
)
