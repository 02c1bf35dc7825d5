package access

// recent is a map of bounded size. It keeps two generations, and forgets a key that was not put
// again while the newer generation filled. It is not safe for concurrent use.
type recent[K comparable, V any] struct {
	generation   int
	newer, older map[K]V
}

func (r *recent[K, V]) get(key K) (value V, found bool) {
	value, found = r.newer[key]
	if !found {
		value, found = r.older[key]
	}
	return value, found
}

func (r *recent[K, V]) put(key K, value V) {
	if r.newer == nil || len(r.newer) >= r.generation {
		r.older, r.newer = r.newer, make(map[K]V)
	}
	r.newer[key] = value
}
