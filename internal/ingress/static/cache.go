package static

import (
	"strings"
	"sync"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

const (
	generationBytes = 16 << 20
	entryOverhead   = 400
)

type cacheKey struct {
	release name.ID
	dir     manifest.Place
	name    string
	// verdict marks an entry that says only whether a path of the release is published.
	verdict bool
}

// lookup is a cached result: a small file, or the reason that there is none.
type lookup struct {
	file *file
	err  error
}

// cache remembers the results of looking up releases' files, which never change. It keeps two
// generations, and drops an entry that was not used while the newer generation filled.
type cache struct {
	mu           sync.RWMutex
	newer, older map[cacheKey]lookup
	bytes        int // in newer
}

func newCache() *cache { return &cache{newer: make(map[cacheKey]lookup)} }

func (c *cache) get(key cacheKey) (lookup, bool) {
	c.mu.RLock()
	a, fresh := c.newer[key]
	stale := false
	if !fresh {
		a, stale = c.older[key]
	}
	c.mu.RUnlock()
	if stale {
		c.put(key, a)
	}
	return a, fresh || stale
}

func (c *cache) put(key cacheKey, a lookup) {
	size := entryOverhead + len(key.name)
	if a.file != nil {
		size += cap(a.file.content)
	}
	key.name = strings.Clone(key.name) // The name is a substring of a request, which may be large.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes += size
	if c.bytes > generationBytes {
		c.older = c.newer
		c.newer = make(map[cacheKey]lookup)
		c.bytes = size
	}
	c.newer[key] = a
}
