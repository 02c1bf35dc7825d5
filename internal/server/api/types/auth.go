package types

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
)

// SignIn lets one browser into the console, as the caller who asked for it.
type SignIn struct {
	Code      string    `json:"code"`
	URL       *string   `json:"url"` // includes the code; null if the node does not know its own address
	ExpiresAt time.Time `json:"expires_at"`
}

// TokenRequest asks for an API token.
type TokenRequest struct {
	Name name.Token `json:"name"`
	token.Grant
	TTL manifest.Duration `json:"ttl,omitzero"` // if left out, the token lasts until it is revoked
}

// Token describes an API token.
type Token struct {
	Name name.Token `json:"name"`
	token.Grant
	Created   time.Time  `json:"created"`
	By        string     `json:"by"`
	ExpiresAt *time.Time `json:"expires_at"`
	Secret    string     `json:"token,omitzero"` // only in the answer that creates the token
}

// SignInPath is the console's page that takes a code, in its fragment.
const SignInPath = "/console/sign-in"
