package human_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/human"
)

// Releases store their manifests' sizes as text, and config files outlive upgrades. So these values
// must stay what earlier versions read with Docker's go-units (manifests) and go-humanize (flags).
func TestSizesKeepTheirMeaningInManifestsAndInFlags(t *testing.T) {
	for _, tt := range []struct {
		text             string
		inManifest, flag int64
	}{
		{"4096", 4096, 4096},
		{"4096B", 4096, 4096},
		{"64k", 64 << 10, 64_000},
		{"512MB", 512 << 20, 512_000_000},
		{"512 mb", 512 << 20, 512_000_000},
		{"512MiB", 512 << 20, 512 << 20},
		{"1.5g", 3 << 29, 1_500_000_000},
		{".5 GiB", 1 << 29, 1 << 29},
		{"0.1KiB", 102, 102},
		{"2TB", 2 << 40, 2e12},
		{"1p", 1 << 50, 1e15},
		{"512Mi", 512 << 20, 512 << 20}, // Only flags used to accept this form.
		{"1e3k", 1000 << 10, 1_000_000}, // Only manifests used to accept this form.
	} {
		for kilo, want := range map[human.Kilo]int64{human.BinaryKilo: tt.inManifest, human.DecimalKilo: tt.flag} {
			if got, err := human.ParseBytes(tt.text, kilo); got != want || err != nil {
				t.Errorf("%q with a kilo of %d: got %d, %v; want %d", tt.text, kilo, got, err, want)
			}
		}
	}
}

func TestWhatIsNotASizeIsRefused(t *testing.T) {
	for _, text := range []string{"", "MB", "-1k", "1x", "1ib", "1kbb", "1 k b", "inf", "NaN", "8EiB", "1,5GB"} {
		if got, err := human.ParseBytes(text, human.BinaryKilo); err == nil {
			t.Errorf("%q: got %d, want an error", text, got)
		}
	}
}
