package keys

import (
	"bytes"
	"maps"
	"testing"
)

func newKeys(t *testing.T) *Keys {
	file, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	k, err := Parse(file)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestOnlyTheSealingKeyOpensSecrets(t *testing.T) {
	k, secrets := newKeys(t), map[string]string{"PASSWORD": "hunter2 \"'$#\n<ü>"}
	sealed, err := k.Seal(secrets)
	if err != nil || bytes.Contains(sealed, []byte("hunter2")) || bytes.Contains(sealed, []byte("PASSWORD")) {
		t.Fatalf("sealed to %q, %v", sealed, err)
	}
	if got, err := k.Unseal(sealed); !maps.Equal(got, secrets) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := newKeys(t).Unseal(sealed); err == nil {
		t.Errorf("another key opened them: %q", got)
	}
}

func TestTokenIsStableAndBelongsToOneInstanceOnOneNode(t *testing.T) {
	k := newKeys(t)
	tokens := map[string]bool{}
	for _, token := range []string{k.Token("blog", 1), k.Token("blog", 1), k.Token("blog", 2), k.Token("shop", 1), newKeys(t).Token("blog", 1)} {
		tokens[token] = true
	}
	if len(tokens) != 4 {
		t.Errorf("got %d different tokens, want 4", len(tokens))
	}
}
