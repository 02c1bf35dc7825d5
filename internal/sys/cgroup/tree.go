package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

const (
	treePrefix = "torpor-"
	// leafName is the name of the group, within a tree, that contains the node itself.
	leafName = "node"
	// Subgroup is the name of a group in which a service manager may start the node. The tree is then beside that
	// group, so the next node can start there while the controllers stay on.
	Subgroup = "torpor.node"
	// subtreeControl lists the controllers that a group has turned on for its children.
	subtreeControl = "cgroup.subtree_control"

	ownGroupRemedy = "run the node as the service that `torpor install` makes, or under `systemd-run --scope -p Delegate=yes`"
)

// Tree is the set of groups that a node has made below the group in which it was started.
//
// In version 2, a group can either contain processes or limit its children, but not both. So the node moves
// itself from its original group into a leaf of the tree. A controller is turned on only when a launch needs
// it.
type Tree struct {
	Root Group
	own  Membership // the node's membership when it started

	mu sync.Mutex // held while controllers are turned on or off
}

// Root returns where an owner's tree belongs. A process that was started by a
// node is already in that node's leaf, and gets the same tree.
func (m Membership) Root(owner string) Group {
	switch above := m.Group.parent(); {
	case m.Group == above.Child(leafName) && above.IsRootOf(owner):
		return above
	case m.Group == above.Child(Subgroup):
		return above.Child(treePrefix + owner)
	}
	return m.Group.Child(treePrefix + owner)
}

// IsRootOf reports whether g has the name of an owner's tree.
func (g Group) IsRootOf(owner string) bool { return filepath.Base(string(g)) == treePrefix+owner }

// Tree returns the tree at root, which exists.
func (m Membership) Tree(root Group) *Tree { return &Tree{Root: root, own: m} }

// EnterLeaf moves the calling process into the tree's leaf, if staying where it is would prevent
// limits. Errors are ignored here: a launch with limits will then fail, and say why.
func (t *Tree) EnterLeaf() {
	home, leaf := t.Root.parent(), t.Root.Child(leafName)
	if t.own.Group == home && !home.isTop() && slices.ContainsFunc(controllers, home.offers) {
		_ = leaf.Create() // An earlier node process may have created the leaf.
		_ = leaf.admit(os.Getpid())
	}
}

// isTop reports whether g is the machine's root group, which may both contain processes and limit its children.
func (g Group) isTop() bool {
	_, err := os.Stat(g.file("cgroup.type"))
	return errors.Is(err, fs.ErrNotExist)
}

// enable turns a controller on for the root's children.
func (t *Tree) enable(c Controller) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	home := t.Root.parent()
	if slices.Contains(t.Root.words(subtreeControl), string(c)) {
		return nil
	}
	if !home.offers(c) {
		return fmt.Errorf("cgroup %s has not been given the %s controller: %s", home, c, ownGroupRemedy)
	}
	// With other processes in home, the kernel would still turn some controllers
	// on, and would then let no process into the tree.
	switch others, err := home.residents(); {
	case err != nil:
		return err
	case len(others) == 1 && !home.isTop():
		return fmt.Errorf("cgroup %s holds 1 other process: %s", home, ownGroupRemedy)
	case len(others) > 1 && !home.isTop():
		return fmt.Errorf("cgroup %s holds %d other processes: %s", home, len(others), ownGroupRemedy)
	}
	if err := home.write(subtreeControl, "+"+string(c)); err != nil {
		return err
	}
	return t.Root.write(subtreeControl, "+"+string(c))
}

// Close removes the tree, unless launches remain in it for a successor. The processes
// in the leaf move back to the group in which the node was started.
func (t *Tree) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	home, leaf := t.Root.parent(), t.Root.Child(leafName)
	children, err := t.Root.Children()
	if err != nil || slices.ContainsFunc(children, func(g Group) bool { return g != leaf }) {
		return err
	}
	if len(children) > 0 {
		pids, err := leaf.residents()
		err = errors.Join(err, t.Root.disable(), home.disable())
		for _, pid := range pids {
			if failure := home.admit(pid); !errors.Is(failure, syscall.ESRCH) {
				err = errors.Join(err, failure)
			}
		}
		if err != nil {
			return fmt.Errorf("leave cgroup %s: %w", leaf, err)
		}
	}
	return t.Root.Remove()
}

// disable turns off the controllers that g has turned on for its children.
func (g Group) disable() (err error) {
	for _, c := range g.words(subtreeControl) {
		if slices.Contains(controllers, Controller(c)) {
			err = errors.Join(err, g.write(subtreeControl, "-"+c))
		}
	}
	return err
}

// Reopen turns off the controllers that a dead node left on, so that systemd can start a process in the
// service's group again. It does nothing unless systemd has put the caller in that group's .control
// subgroup. The launches' limits lapse until a successor calls [Tree.Limit].
func (m Membership) Reopen() error {
	home := m.Group.parent()
	if m.Group != home.Child(".control") {
		return nil
	}
	children, err := home.Children()
	for _, root := range children {
		if strings.HasPrefix(filepath.Base(string(root)), treePrefix) {
			err = errors.Join(err, root.disable(), home.disable())
		}
	}
	return err
}
