package node

import (
	"net/netip"
	"testing"

	"github.com/torpor-host/torpor/internal/server/upgrade"
)

func TestPassedListenerIsUsedUnlessASettingNamesAnotherAddress(t *testing.T) {
	const passed = "[::]:80"
	for _, c := range []struct {
		given       string // empty for none
		givenBefore bool
		want        string
	}{
		{"", false, passed},
		{":80", false, passed},
		{"0.0.0.0:80", true, passed},
		{"127.0.0.1:0", false, passed},
		{":81", false, ":81"},
		{"127.0.0.1:80", false, "127.0.0.1:80"},
		{"", true, DefaultConfig().HTTP},
	} {
		cfg := DefaultConfig()
		if c.given != "" {
			cfg.HTTP = c.given
		}
		all := []upgrade.Passed{{Name: "http", Address: netip.MustParseAddrPort(passed), Given: c.givenBefore}}
		unused, err := cfg.UsePassed(all, func(string) bool { return c.given != "" })
		if err != nil || cfg.HTTP != c.want || (len(unused) == 0) != (c.want == passed) {
			t.Errorf("%+v: got %s, %q and %v", c, cfg.HTTP, unused, err)
		}
	}
}

func TestPassedListenerWithAnotherNameOrTheSameTwiceIsRefused(t *testing.T) {
	for _, all := range [][]upgrade.Passed{{{Name: "torpor.socket"}}, {{Name: "http"}, {Name: "http"}}} {
		cfg := DefaultConfig()
		if _, err := cfg.UsePassed(all, func(string) bool { return false }); err == nil {
			t.Errorf("%v was taken", all)
		}
	}
}
