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
	// leafName is the group in a tree that the node itself is in.
	leafName = "node"
	// subtreeControl lists the controllers that a group has turned on for its children.
	subtreeControl = "cgroup.subtree_control"

	ownGroupRemedy = "run the node as the service that `torpor install` makes, or under `systemd-run --scope -p Delegate=yes`"
)

// Tree is the groups that a node has made below the one that it was started in.
//
// In version 2, a group can either hold processes or limit its children. So the
// node leaves that group for a leaf of its tree. It turns a controller on only
// once a launch needs it.
type Tree struct {
	Root Group
	own  Membership // the node's, when it started

	mu sync.Mutex // held while controllers are turned on or off
}

// Root returns where an owner's tree belongs. A process that was started by a
// node is in that node's leaf, and gets the same one.
func (m Membership) Root(owner string) Group {
	if above := m.Group.parent(); m.Group == above.Child(leafName) && above.IsRootOf(owner) {
		return above
	}
	return m.Group.Child(treePrefix + owner)
}

// IsRootOf reports whether g has the name of an owner's tree.
func (g Group) IsRootOf(owner string) bool { return filepath.Base(string(g)) == treePrefix+owner }

// Tree returns the tree at root, which exists.
func (m Membership) Tree(root Group) *Tree { return &Tree{Root: root, own: m} }

// EnterLeaf moves the calling process into the tree, if it is in the way of limits.
// Should that fail, so does a launch with limits, and says why.
func (t *Tree) EnterLeaf() {
	home, leaf := t.Root.parent(), t.Root.Child(leafName)
	if t.own.Group == home && !home.isTop() && slices.ContainsFunc(controllers, home.offers) {
		_ = leaf.Create() // A predecessor may have.
		_ = leaf.admit(os.Getpid())
	}
}

// isTop reports whether g is the whole machine's group, which may both hold processes and limit its children.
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
	// The kernel would let some controllers be turned on regardless, and then let no process into the tree.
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

// Close removes the tree, unless launches remain in it for a successor. Whatever
// is in the leaf goes back to where the node was started.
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

// Reopen lets a process be started again in the group above the caller's, where
// a node has died and left its tree. It does nothing unless systemd has put the
// caller beside that tree. The limits there lapse until a successor calls [Tree.Limit].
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
