package sdk

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"
)

// Kind says where a timer came from.
type Kind string

// The kinds of timer.
const (
	KindSchedule Kind = "schedule" // declared in the manifest
	KindOnce     Kind = "once"     // set with [Client.SetTimer]
)

// Tick is one occurrence of a timer. The node may deliver it more than once,
// with the same fields each time.
type Tick struct {
	Name string
	Kind Kind
	At   time.Time // when it was due, to the second
}

// ErrNotTick is wrapped by every error of [VerifyTick].
var ErrNotTick = errors.New("not a tick from the node")

// VerifyTick returns the tick that r carries, if r has the instance's token.
// Visitors can reach a tick's path too, so call it before doing the work.
// Without $TORPOR_TOKEN it refuses every request.
func VerifyTick(r *http.Request) (Tick, error) {
	token := os.Getenv("TORPOR_TOKEN")
	if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
		return Tick{}, fmt.Errorf("%w: wrong token", ErrNotTick)
	}
	name, kind := r.Header.Get("Torpor-Schedule"), Kind(r.Header.Get("Torpor-Schedule-Kind"))
	seconds, err := strconv.ParseInt(r.Header.Get("Torpor-Schedule-At"), 10, 64)
	switch {
	case r.Method != http.MethodPost:
		return Tick{}, fmt.Errorf("%w: not a POST", ErrNotTick)
	case name == "":
		return Tick{}, fmt.Errorf("%w: no name", ErrNotTick)
	case kind != KindSchedule && kind != KindOnce:
		return Tick{}, fmt.Errorf("%w: unknown kind", ErrNotTick)
	case err != nil:
		return Tick{}, fmt.Errorf("%w: no time", ErrNotTick)
	}
	return Tick{Name: name, Kind: kind, At: time.Unix(seconds, 0).UTC()}, nil
}
