package bundle

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const (
	// maxName and maxPath are what both Linux and macOS can store.
	maxName = 255
	maxPath = 1023
	// maxText limits the total length of all names and link targets, because they are kept in memory.
	maxText = 128 << 20
	// maxHops is how many links Linux follows in one path. macOS follows fewer.
	maxHops = 40
)

// layout is a bundle's tree without its content. Pack and Unpack both add every entry to a
// layout, so that they refuse the same bundles. The zero value is empty.
type layout struct {
	top   node
	nodes []*node // All but top, parents before children.
	text  int     // The length of all names and targets.
}

type node struct {
	parent   *node // Nil at the top.
	children map[string]*node
	name     string
	kind     kind
	target   string
	modified time.Time
	implied  bool // Whether it is a directory known only from the paths below it.
}

func (n *node) path() string {
	var names []string
	for ; n.parent != nil; n = n.parent {
		names = append(names, n.name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// add places e in the tree, and returns the entries that are new to the tree, parents first. These are
// any directories that e implies, and then e, unless an earlier entry implied e.
func (l *layout) add(e entry) (added []entry, err error) {
	if err := checkLengths(e); err != nil {
		return nil, err
	}
	at, end := &l.top, -1
	for name := range strings.SplitSeq(e.path, "/") {
		switch at.kind {
		case link:
			return nil, fault.Invalid.Errorf("%q would be written through the link %q", e.path, at.path())
		case plainFile, executable:
			return nil, fault.Invalid.Errorf("%q is below %q, which is a file", e.path, at.path())
		case directory:
		}
		end += len("/") + len(name)
		if at.children[name] == nil {
			next := entry{path: e.path[:end], kind: directory}
			if end == len(e.path) {
				next = e
			}
			l.attach(at, name, next)
			added = append(added, next)
		}
		at = at.children[name]
	}
	if !at.implied || at.kind != e.kind {
		return nil, fault.Invalid.Errorf("%q is in the bundle twice", e.path)
	}
	at.implied, at.modified = false, e.modified
	if l.text > maxText {
		return nil, fault.Invalid.Errorf("the bundle's names and link targets pass the limit of %d MiB", maxText>>20)
	}
	return added, nil
}

// attach adds a node. The node counts as implied until add sees an entry for that very path.
func (l *layout) attach(parent *node, name string, e entry) {
	// The strings are cloned because they may be parts of a much larger header.
	n := &node{parent: parent, name: strings.Clone(name), kind: e.kind, target: strings.Clone(e.target), implied: true}
	if parent.children == nil {
		parent.children = make(map[string]*node)
	}
	parent.children[n.name] = n
	l.nodes = append(l.nodes, n)
	l.text += len(n.name) + len(n.target)
}

func checkLengths(e entry) error {
	switch {
	case len(e.path) > maxPath:
		return fault.Invalid.Errorf("the path %.60q... passes the limit of %d bytes", e.path, maxPath)
	case len(e.target) > maxPath:
		return fault.Invalid.Errorf("the target of the link %q passes the limit of %d bytes", e.path, maxPath)
	}
	for name := range strings.SplitSeq(e.path, "/") {
		if len(name) > maxName {
			return fault.Invalid.Errorf("a name in %.60q... passes the limit of %d bytes", e.path, maxName)
		}
	}
	return nil
}

// checkLinks refuses the first link that leads out of the tree. It must wait
// for the last entry, since a later link can change where an earlier one leads.
func (l *layout) checkLinks() error {
	for _, n := range l.nodes {
		if n.kind != link || !n.leadsOut() {
			continue
		}
		why := "leads out of the app's directory"
		if path.IsAbs(n.target) {
			why = "is an absolute path"
		}
		return fault.Invalid.Errorf("the link %q points to %q, which %s", n.path(), n.target, why)
	}
	return nil
}

// leadsOut follows a link as the kernel would, and reports whether it steps outside
// the tree at any point. A missing name is treated as a directory, because a build
// could create one there. A loop does not count as leading out.
func (n *node) leadsOut() bool {
	at := n.parent
	missing := 0 // how many missing directories deep the walk is, below at
	todo := []string{n.name}
	for hops := 0; len(todo) > 0 && hops <= maxHops; {
		name := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		switch child := at.children[name]; {
		case name == "" || name == ".":
		case name == ".." && missing > 0:
			missing--
		case name == "..":
			at = at.parent
			if at == nil {
				return true
			}
		case child == nil || missing > 0:
			missing++
		case child.kind != link:
			at = child
		case path.IsAbs(child.target):
			return true
		default:
			hops++
			names := strings.Split(child.target, "/")
			slices.Reverse(names)
			todo = append(todo, names...)
		}
	}
	return false
}
