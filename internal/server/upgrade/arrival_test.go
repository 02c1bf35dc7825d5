package upgrade

import (
	"errors"
	"net"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestClientIsJoinedOnlyToTheServerSocketOfItsOwnConnection(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check.OK(t, err)
	defer func() { check.OK(t, l.Close()) }()
	var a arrival
	defer a.discard()
	var whole []uint64
	for _, serial := range []uint64{1, 2, 3, 3, 4} { // The other descriptors of 1, 2 and 4 have been lost.
		conn, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
		check.OK(t, err)
		file, err := conn.File()
		check.OK(t, err)
		if c, isWhole := a.add(message{Joined: &joined{Serial: serial}}, file); isWhole {
			whole = append(whole, serial)
			check.OK(t, errors.Join(c.Client.Close(), c.App.Close()))
		}
		check.OK(t, errors.Join(file.Close(), conn.Close()))
	}
	check.Equal(t, "whole connections", whole, []uint64{3})
}
