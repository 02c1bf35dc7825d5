package node

import (
	"strings"
	"testing"
)

func TestTwoSettingsCannotShareAnAddress(t *testing.T) {
	cfg := DefaultConfig()
	cfg.HTTP, cfg.API = "127.0.0.1:9000", "127.0.0.1:9000"
	if err := cfg.CheckSettings(); err == nil || !strings.Contains(err.Error(), "--http and --api") {
		t.Errorf("got %v, want both named", err)
	}
	for _, shared := range []string{"127.0.0.1:0", DefaultAPI} { // The node does without the default.
		cfg.HTTP, cfg.API = shared, shared
		if cfg.CheckSettings() != nil {
			t.Errorf("%s: %v", shared, cfg.CheckSettings())
		}
	}
}
