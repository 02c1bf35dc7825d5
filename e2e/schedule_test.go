package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestControlSocketUnderALongStatePath(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Dir = filepath.Join(n.Dir, strings.Repeat("long", 40))
	check.OK(t, os.Mkdir(n.Dir, 0o755))
	n.start()
	a := n.deploy("blog")
	c := a.caller()
	check.Equal(t, "the app dials it", a.attempt("dial", c.socket), "done")
	n.kill()
	n.start()
	c.setOnce("remind", time.Now(), "/tick")
	a.await("tick", 1)
}
