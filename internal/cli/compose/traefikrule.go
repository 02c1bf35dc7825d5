package compose

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxRuleTokens bounds the work on a rule, and maxRoutes what it may expand to.
const (
	maxRuleTokens = 1000
	maxRoutes     = 100
)

// route is a host and a path that a router's rule matches. An empty host matches any.
type route struct {
	host, prefix string
	isExact      bool // the rule matches the prefix itself, and no path below it
}

func (r route) String() string { return r.host + r.prefix }

func (r route) sharesHost(other route) bool { return r.host == other.host }

// covers reports whether a route matches every request that another does.
func (r route) covers(other route) bool {
	return r == other || r.host == other.host && !r.isExact && strings.HasPrefix(other.prefix+"/", r.prefix+"/")
}

// ruleToken matches a quoted text, a word, an operator or any other character.
var ruleToken = regexp.MustCompile("`[^`]*`|\"[^\"]*\"|\\w+|&&|\\|\\||\\S")

var errRuleSyntax = errors.New("it is not a rule that Traefik would take")

// parseRule returns the routes that a Traefik rule matches.
func parseRule(rule string) ([]route, error) {
	p := ruleParser{tokens: ruleToken.FindAllString(rule, maxRuleTokens)}
	if len(p.tokens) == 0 {
		return nil, nil
	}
	routes, err := p.either()
	if err == nil && len(p.tokens) > 0 {
		err = errRuleSyntax
	}
	return routes, err
}

type ruleParser struct{ tokens []string }

// takes consumes the next token if it is the given one.
func (p *ruleParser) takes(token string) bool {
	if len(p.tokens) == 0 || p.tokens[0] != token {
		return false
	}
	p.next()
	return true
}

// next returns "" at the end.
func (p *ruleParser) next() (token string) {
	if len(p.tokens) > 0 {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

// either reads A || B || ...
func (p *ruleParser) either() (routes []route, _ error) {
	for more := true; more; more = p.takes("||") {
		found, err := p.both()
		if err != nil {
			return nil, err
		}
		routes = append(routes, found...)
	}
	return routes, nil
}

// both reads A && B && ...
func (p *ruleParser) both() ([]route, error) {
	routes := []route{{}}
	for more := true; more; more = p.takes("&&") {
		found, err := p.matcher()
		if err != nil {
			return nil, err
		}
		var combined []route
		for _, a := range routes {
			for _, b := range found {
				if a.host != "" && b.host != "" || a.prefix != "" && b.prefix != "" || len(combined) == maxRoutes {
					return nil, fmt.Errorf("a route here has one host and one path, and an app has at most %d", maxRoutes)
				}
				combined = append(combined, route{host: cmp.Or(a.host, b.host), prefix: cmp.Or(a.prefix, b.prefix), isExact: a.isExact || b.isExact})
			}
		}
		routes = combined
	}
	return routes, nil
}

// matcher reads a rule in brackets, or a call such as Host(`a`, `b`).
func (p *ruleParser) matcher() (routes []route, err error) {
	if p.takes("(") {
		if routes, err = p.either(); err == nil && !p.takes(")") {
			err = errRuleSyntax
		}
		return routes, err
	}
	function := p.next()
	if function != "Host" && function != "PathPrefix" && function != "Path" {
		return nil, fmt.Errorf("it has %.40q, and a route here goes by Host and PathPrefix alone", function)
	}
	for more := p.takes("("); more; more = p.takes(",") {
		quoted := p.next()
		if len(quoted) < 2 || quoted[0] != '`' && quoted[0] != '"' {
			return nil, errRuleSyntax
		}
		value := quoted[1 : len(quoted)-1]
		switch {
		case strings.ContainsAny(value, "{}"):
			return nil, fmt.Errorf("it has the pattern %.80q, and a route here is plain text", value)
		case function == "Host" && value == "":
			return nil, errors.New("its Host is empty: set the variable that gives it")
		case function == "Host":
			routes = append(routes, route{host: strings.ToLower(value)})
		default:
			routes = append(routes, route{prefix: strings.TrimSuffix(value, "/"), isExact: function == "Path"})
		}
	}
	if len(routes) == 0 || !p.takes(")") {
		return nil, errRuleSyntax
	}
	return routes, nil
}
