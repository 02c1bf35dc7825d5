package deploy

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/token"
	"github.com/torpor-host/torpor/internal/server/control/auth"
)

func TestBuildThatMustWaitSaysWhatFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := newBuildQueue(2)
		var said []string
		say := func(lines []string) { said = append(said, lines...) }
		leaveFirst, _ := queue.enter(t.Context(), "blog", say)
		time.Sleep(37 * time.Second)
		_, _ = queue.enter(t.Context(), "shop", say)
		time.Sleep(3 * time.Second)

		go func() { _, _ = queue.enter(t.Context(), "wiki", say) }()
		synctest.Wait()
		limited, giveUp := context.WithCancel(auth.WithCaller(t.Context(), auth.Caller{Grant: token.Grant{Apps: []name.App{"shop"}}}))
		go func() {
			if _, err := queue.enter(limited, "shop", say); !errors.Is(err, context.Canceled) {
				t.Errorf("the build that was given up: got %v", err)
			}
		}()
		time.Sleep(5 * time.Second)
		synctest.Wait()
		leaveFirst()
		synctest.Wait()
		giveUp()

		want := []string{
			"waiting to build: the node runs 2 builds at once, and is building blog (for 40s) and shop (for 3s)",
			"waiting to build: the node runs 2 builds at once, and is building another app (for 40s) and shop (for 3s); 1 more will go first",
			"the build begins, after a wait of 5s",
		}
		if !slices.Equal(said, want) {
			t.Errorf("got %q\nwant %q", said, want)
		}
	})
}
