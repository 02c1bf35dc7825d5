package console

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// hostLink is one of an instance's routes. Link is empty for a wildcard, which has no one address.
type hostLink struct {
	Route name.Route
	Link  string
}

// otherHosts returns an instance's routes, except the one in its main address. They share that address's scheme and port.
func otherHosts(s types.Status) (all []hostLink, _ error) {
	if s.URL == nil {
		return nil, nil
	}
	main, err := url.Parse(*s.URL)
	if err != nil {
		return nil, err
	}
	for _, route := range s.Hosts {
		address := url.URL{Scheme: main.Scheme, Host: string(route.Host()), Path: route.Prefix()}
		if main.Port() != "" {
			address.Host = net.JoinHostPort(address.Host, main.Port())
		}
		switch {
		case strings.HasPrefix(string(route), "*"):
			all = append(all, hostLink{Route: route})
		case address.String() != *s.URL:
			all = append(all, hostLink{Route: route, Link: address.String()})
		}
	}
	return all, nil
}

var hostsPage = formPage{draw: drawHosts, apply: changeHost}

// hosts is the page of an instance's hosts.
type hosts struct {
	Instance name.Instance
	Rows     []hostRow
	Typed    string // a host that was refused, which stays in its field
	Outcome  outcome
}

type hostRow struct {
	Route   name.Route
	IsAdded bool // it was added to the instance, and so can be removed without a deploy
}

func drawHosts(v *visit, result outcome) (picture, error) {
	n, err := v.namedInstance()
	if err != nil {
		return nil, err
	}
	page := drawing[hosts]{Template: "hosts", Title: "Hosts of " + string(n), Visit: v, IsStill: true, Data: hosts{Instance: n, Outcome: result}}
	if result.Refusal != "" && v.PostForm.Get("do") == "add" {
		page.Data.Typed = v.PostForm.Get("host")
	}
	status, err := v.node.Status(v.Context(), n)
	for _, route := range status.Hosts {
		page.Data.Rows = append(page.Data.Rows, hostRow{Route: route, IsAdded: slices.Contains(status.AddedHosts, route)})
	}
	return page, err
}

func changeHost(v *visit, form url.Values) (outcome, error) {
	n, err := v.namedInstance()
	if err != nil {
		return outcome{}, err
	}
	route, err := name.ParseRoute(strings.TrimSpace(form.Get("host")))
	if err != nil {
		return outcome{}, err
	}
	var change types.InstanceChange
	var done string
	switch form.Get("do") {
	case "add":
		change.AddHosts = []name.Route{route}
		done = "Added " + string(route) + ". Its DNS record must point to this node."
	case "remove":
		change.RemoveHosts = []name.Route{route}
		done = "Removed " + string(route) + "."
	default:
		return outcome{}, errNoSuchForm
	}
	saved, err := v.node.SaveInstance(v.Context(), n, change, types.ChangeOnly)
	switch {
	case err != nil:
		return outcome{}, err
	case !saved.Changed:
		done = "There was nothing to change."
	}
	return outcome{Done: done, Warning: saved.Notice}, nil
}
