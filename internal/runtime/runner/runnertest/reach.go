package runnertest

import (
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// silence is how long a connection that should be dropped is waited for.
const silence = 300 * time.Millisecond

// DialCommand returns the arguments with which the test's app connects to an address, and prints whether it could.
// It waits long if it should succeed, so that a slow machine fails no test.
func DialCommand(address string, shouldSucceed bool) (args []string, wantLine string) {
	if shouldSucceed {
		return []string{dialArgument, address, Timeout.String()}, connected
	}
	return []string{dialArgument, address, silence.String()}, unanswered
}

// Serve starts the test's app on every address that it has, and returns the one at which the runner reaches it.
func (s *Suite) Serve(reach runner.Reach, listen manifest.Listen) (runner.Launch, *net.TCPAddr) {
	s.Helper()
	spec := s.Spec(`HOST= exec "$APP"`, listen)
	spec.Reach = reach
	l := s.Start(spec)
	s.Await("a greeting", func() bool { return s.Greet(l) == nil })
	conn, err := s.dial(l)
	s.Check(err)
	s.Check(conn.Close())
	return l, conn.RemoteAddr().(*net.TCPAddr)
}

// ExpectReach fails the test unless a new launch with that reach can connect to an address, or cannot, as wanted.
func (s *Suite) ExpectReach(from runner.Reach, address fmt.Stringer, want bool) {
	s.Helper()
	args, wantLine := DialCommand(address.String(), want)
	spec := s.Spec(fmt.Sprintf(`exec "$APP" %s '%s' %s`, args[0], args[1], args[2]), "")
	spec.Reach = from
	var said []string
	_, err := runner.Run(s.Context(), s.Runner, spec, func(_ time.Time, lines []string) { said = append(said, lines...) })
	s.Check(err)
	if !slices.Equal(said, []string{wantLine}) {
		s.Errorf("a launch with %+v said %q of %s, want %q", from, said, address, wantLine)
	}
}

// GuardsPorts checks that a runner with a port guard enforces the rules on who may connect.
func GuardsPorts(s *Suite, listen manifest.Listen) {
	l, address := s.Serve(runner.Reach{Instance: "db"}, listen)
	if !runner.IsProtected(l) {
		s.Error("the launch is not said to be protected")
	}
	s.ExpectReach(runner.Reach{Instance: "db"}, address, true)
	s.ExpectReach(runner.Reach{Instance: "web", Needs: []name.Instance{"cache", "db"}}, address, true)
	s.ExpectReach(runner.Reach{Instance: "db/acme"}, address, false)

	adopted := s.TakeOver()[0]
	s.Check(adopted.(runner.Protector).Protect(runner.Reach{Instance: "db"}))
	if !runner.IsProtected(adopted) {
		s.Error("once adopted, the launch is not said to be protected")
	}
	s.Check(s.Greet(adopted))
	s.ExpectReach(runner.Reach{Instance: "web", Needs: []name.Instance{"db"}}, address, true)
	s.ExpectReach(runner.Reach{Instance: "web", Needs: []name.Instance{"cache"}, Open: true}, address, false)
	s.Check(adopted.Stop(s.Context(), "KILL", 0))

	_, address = s.Serve(runner.Reach{Instance: "game", Open: true}, listen)
	s.ExpectReach(runner.Reach{Instance: "web"}, address, true)
}

// GuardsWhatItAdopts checks that an adopted launch gets a guard. It needs a
// runner that has no guard, and whose successor has one.
func GuardsWhatItAdopts(s *Suite) {
	l, address := s.Serve(runner.Reach{Instance: "db"}, manifest.ListenPort)
	if runner.IsProtected(l) {
		s.Error("the launch is said to be protected")
	}
	adopted := s.TakeOver()[0]
	s.ExpectReach(runner.Reach{Instance: "web"}, address, true)
	s.Check(adopted.(runner.Protector).Protect(runner.Reach{Instance: "db"}))
	s.ExpectReach(runner.Reach{Instance: "web"}, address, false)
	s.Check(s.Greet(adopted))
	s.Check(adopted.Stop(s.Context(), "KILL", 0))
}
