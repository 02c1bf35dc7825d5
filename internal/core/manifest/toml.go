package manifest

import (
	"bytes"
	"cmp"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/torpor-host/torpor/internal/core/textfile"
)

// maxKeys bounds the library's search for repeated keys, which is quadratic.
const maxKeys = 10_000

// value is a TOML value that remembers its line. All tables have one kind, and
// all arrays another, whichever syntax they were written in.
type value struct {
	kind   unstable.Kind
	line   int
	text   string            // a string's content; any other scalar as written
	items  []*value          // of an array
	names  []string          // of a table's fields, in the file's order
	fields map[string]*value // of a table
}

// parseTOML returns a document's root table.
func parseTOML(file string, text []byte) (*value, error) {
	b := builder{text: text, line: 1}
	root, err := b.document()
	if b.keys > maxKeys {
		return nil, textfile.Errorf(file, 0, "the file is over the limit of %d keys: make it smaller", maxKeys)
	}
	// Only the library's decoder finds keys set twice and knows an error's line.
	if err := cmp.Or(toml.Unmarshal(text, &struct{}{}), err); err != nil {
		return nil, explainTOML(file, text, err)
	}
	return root, nil
}

// builder turns a document's nodes into values, in the file's order. It checks only
// syntax, so its result is meaningless if a key is set twice.
type builder struct {
	text   []byte
	offset uint32 // how far lines have been counted
	line   int    // the line at offset
	keys   int    // how many keys have been seen
}

func (b *builder) document() (*value, error) {
	var parser unstable.Parser
	parser.Reset(b.text)
	root := &value{kind: unstable.Table}
	table := root
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = b.descend(root, node.Key())
		case unstable.ArrayTable:
			array := b.descend(root, node.Key())
			table = &value{kind: unstable.Table, line: b.line}
			array.kind, array.items = unstable.Array, append(array.items, table)
		case unstable.KeyValue:
			b.fill(b.descend(table, node.Key()), node.Value())
		}
	}
	return root, parser.Error()
}

// advance moves on to a node, unless it is an array, which has no position.
func (b *builder) advance(node *unstable.Node) {
	if node.Raw.Offset > b.offset {
		b.line += bytes.Count(b.text[b.offset:node.Raw.Offset], []byte("\n"))
		b.offset = node.Raw.Offset
	}
}

// descend follows a dotted key from v, making tables of the missing parts.
func (b *builder) descend(v *value, parts unstable.Iterator) *value {
	for parts.Next() {
		b.keys++
		b.advance(parts.Node())
		if len(v.items) > 0 {
			v = v.items[len(v.items)-1]
		}
		v = v.field(string(parts.Node().Data), b.line)
	}
	return v
}

// fill makes v the value that node describes.
func (b *builder) fill(v *value, node *unstable.Node) {
	children := node.Children()
	switch node.Kind {
	case unstable.InlineTable:
		v.kind = unstable.Table
		for children.Next() {
			b.fill(b.descend(v, children.Node().Key()), children.Node().Value())
		}
	case unstable.Array:
		v.kind = unstable.Array
		for children.Next() {
			b.advance(children.Node())
			item := &value{line: b.line}
			b.fill(item, children.Node())
			v.items = append(v.items, item)
		}
	default:
		v.kind, v.text = node.Kind, string(node.Data)
	}
}

// field returns a table's field, which it adds as a table if it is new.
func (v *value) field(name string, line int) *value {
	if v.fields == nil {
		v.fields = map[string]*value{}
	}
	if v.fields[name] == nil {
		v.fields[name] = &value{kind: unstable.Table, line: line}
		v.names = append(v.names, name)
	}
	return v.fields[name]
}
