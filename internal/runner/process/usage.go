package process

import (
	"net/netip"

	"github.com/torpor-host/torpor/internal/runner"
)

// Work implements [runner.Gauge].
func (l *launch) Work() (runner.Work, error) {
	pids, err := l.members()
	return runner.WorkOf(pids), err
}

// Listeners implements [runner.Lister].
func (l *launch) Listeners() ([]netip.AddrPort, error) {
	if l.runner.noLookup != nil {
		return nil, l.runner.noLookup
	}
	all, err := listListeners()
	return l.addressesAmong(all), err
}
