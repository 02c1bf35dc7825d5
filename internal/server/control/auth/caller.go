package auth

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
)

// Caller is the user or token that makes a request.
type Caller struct {
	Name string // as events show it, such as "token ci" or "user root"
	token.Grant
	Token name.Token // empty for the node's owner
}

type callerKey struct{}

// WithCaller returns a context that carries the caller. The caller's grant
// limits which hosts and dependencies a change may claim.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the caller that ctx carries. For the node's own work it
// returns the zero Caller, which has no role and no limit.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
