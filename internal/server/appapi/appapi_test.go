package appapi_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestControlSocketRefusals(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", fakenode.Sweep(fakenode.Rarely, `path = "/tick"`))
		c, later := a.Caller(), time.Now().Add(time.Hour)
		good := fakenode.OnceBody(later, "/tick")
		for _, bad := range [][2]string{
			{"/schedule/x", "{"}, {"/schedule/x", `{"at": "soon", "path": "/tick"}`}, {"/schedule/x", `{"path": "/tick"}`},
			{"/schedule/x", fakenode.OnceBody(later, "tick")}, {"/schedule/x", fakenode.OnceBody(later, "//blog.localhost/tick")},
			{"/schedule/x", fakenode.OnceBody(later.AddDate(2, 0, 0), "/tick")}, {"/schedule/Not_A_Name", good},
			{"/busy/x", `{}`}, {"/busy/x", `{"ttl": "25h"}`},
		} {
			c.Expect(http.StatusBadRequest, http.MethodPut, bad[0], bad[1])
		}
		for _, token := range []string{"", "wrong", c.Secret + "x"} {
			other := c
			other.Secret = token
			other.Expect(http.StatusUnauthorized, http.MethodPut, "/schedule/x", good)
		}
		c.Expect(http.StatusConflict, http.MethodPut, "/schedule/sweep", good)
		c.Expect(http.StatusConflict, http.MethodDelete, "/schedule/sweep", "")
		check.Equal(t, "timers", len(check.Decode[[]types.Timer](t, c.Expect(http.StatusOK, http.MethodGet, "/schedule", ""))), 1)

		for i := range 1000 {
			c.SetOnce(fmt.Sprint("timer-", i), later, "/tick")
		}
		c.Expect(http.StatusTooManyRequests, http.MethodPut, "/schedule/one-more", good)
		c.SetOnce("timer-0", later.Add(time.Hour), "/tick")
	})
}
