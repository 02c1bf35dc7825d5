package token

import (
	"testing"
	"time"
)

func TestOnlyTheSecretMatches(t *testing.T) {
	secret, hash := NewSecret("ci-2")
	other, _ := NewSecret("ci-2")
	if got := Claimed(secret); got != "ci-2" {
		t.Errorf("the secret claims %q", got)
	}
	for given, want := range map[string]bool{secret: true, other: false, secret + " ": false, secret[:len(secret)-1]: false, "": false, string(hash): false} {
		if got := (&Token{Hash: hash}).Matches(given); got != want {
			t.Errorf("%q: got %v, want %v", given, got, want)
		}
	}
	if new(Token).Matches("") {
		t.Error("a token with no hash matches")
	}
}

func TestTokenEndsAtItsTime(t *testing.T) {
	end := time.Unix(1_800_000_000, 0)
	if tok := (&Token{Expires: end}); tok.Expired(end.Add(-1)) || !tok.Expired(end) || new(Token).Expired(end) {
		t.Error("a token must last until just before its end, and for ever with none")
	}
}

func TestRoleIncludesThoseBelowIt(t *testing.T) {
	for role, want := range map[Role][3]bool{
		Viewer: {true}, Deployer: {true, true}, Admin: {true, true, true}, "": {}, "root": {},
	} {
		if got := [3]bool{role.Includes(Viewer), role.Includes(Deployer), role.Includes(Admin)}; got != want || role.Includes("") {
			t.Errorf("%q: got %v, want %v", role, got, want)
		}
	}
}
