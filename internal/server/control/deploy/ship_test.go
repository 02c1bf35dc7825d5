package deploy_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestDamagedUploadMakesNoRelease(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		check.Write(t, a.Dir, "page.html", strings.Repeat("content ", 1000))
		var packed bytes.Buffer
		summary, _, err := bundle.Pack(&packed, a.Dir, bundle.PackOptions{})
		check.OK(t, err)
		whole, half := packed.String(), packed.Len()/2
		upload := func(body io.Reader, digest string) error {
			_, err := n.API().Ship(t.Context(), types.Shipment{App: "blog", Bundle: body, Digest: func() string { return digest }})
			return err
		}

		for damage, c := range map[string]struct{ body, digest string }{
			"empty":          {"", ""},
			"garbage":        {strings.Repeat("garbage ", 1000), ""},
			"cut off":        {whole[:half], ""},
			"a changed byte": {whole[:half] + string([]byte{^whole[half]}) + whole[half+1:], summary.Digest},
			"another digest": {whole, "sha256:" + strings.Repeat("0", 64)},
		} {
			err := upload(strings.NewReader(c.body), c.digest)
			check.Equal(t, fmt.Sprintf("%s: kind of %v", damage, err), fault.KindOf(err), fault.Invalid)
			check.Contains(t, fmt.Sprint(err), "bundle")
		}
		if upload(io.MultiReader(strings.NewReader(whole[:half]), iotest.ErrReader(errors.New("cut"))), "") == nil {
			t.Error("an upload whose connection was cut succeeded")
		}
		fakenode.Eventually(t, "only v1's files are left", func() bool { return len(a.ReleaseDirs()) == 1 })
		check.Equal(t, "releases", a.Releases(), []string{"v1"})
		a.AssertHistory("wake")
		check.OK(t, upload(strings.NewReader(whole), summary.Digest))
	})
}

func TestMigrationWithOverlapIsRefused(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Migrating)
		check.Contains(t, n.Exits(2, "deploy", a.Dir, "--swap", "overlap"), "migrate", "overlap")
		a.Configure(fakenode.Migrating, fakenode.ByOverlap)
		check.Contains(t, n.Exits(2, "deploy", a.Dir), "migrate", "overlap")
		check.Equal(t, "releases", a.Releases(), []string{"v1"})
	})
}
