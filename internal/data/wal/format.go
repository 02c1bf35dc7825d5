package wal

import "encoding/binary"

// The layout of a write-ahead log, from https://www.sqlite.org/fileformat2.html#the_write_ahead_log.
const (
	headerSize      = 32
	frameHeaderSize = 24

	magic   = 0x377f0682 // plus one if the checksums are big-endian
	version = 3007000

	minPageSize = 512
	maxPageSize = 65536
)

// header begins a log. SQLite writes a new header, with new salts, whenever it restarts the
// log from its first frame. The frames under one header are a generation.
type header [headerSize]byte

func (h *header) word(at int) uint32 { return binary.BigEndian.Uint32(h[at:]) }

func (h *header) pageSize() int  { return int(h.word(8)) }
func (h *header) frameSize() int { return frameHeaderSize + h.pageSize() }
func (h *header) salts() [8]byte { return [8]byte(h[16:]) }
func (h *header) sum() checksum  { return checksum{h.word(24), h.word(28)} }

func (h *header) isBigEndian() bool { return h.word(0) == magic+1 }

func (h *header) isValid() bool {
	size := h.pageSize()
	return h.word(0)&^1 == magic && h.word(4) == version &&
		minPageSize <= size && size <= maxPageSize && size&(size-1) == 0 &&
		checksum{}.over(h[:24], h.isBigEndian()) == h.sum()
}

// follows reports whether h is the generation directly after before. Each
// generation adds one to the first salt.
func (h *header) follows(before *header) bool {
	return h.word(16) == before.word(16)+1 && h.pageSize() == before.pageSize()
}

// frame is a page and its header.
type frame []byte

func (f frame) page() uint32 { return binary.BigEndian.Uint32(f) }

// commit returns the database's size in pages if the frame ends a transaction, and otherwise zero.
func (f frame) commit() uint32  { return binary.BigEndian.Uint32(f[4:]) }
func (f frame) salts() [8]byte  { return [8]byte(f[8:]) }
func (f frame) content() []byte { return f[frameHeaderSize:] }

func (f frame) sum() checksum {
	return checksum{binary.BigEndian.Uint32(f[16:]), binary.BigEndian.Uint32(f[20:])}
}

// isValid reports whether the frame belongs to a log, after the frame or header with the given checksum.
func (f frame) isValid(h *header, before checksum) bool {
	return f.page() != 0 && f.salts() == h.salts() &&
		before.over(f[:8], h.isBigEndian()).over(f.content(), h.isBigEndian()) == f.sum()
}

// checksum is cumulative: a frame's checksum covers the header and every earlier frame.
type checksum struct{ s0, s1 uint32 }

func (c checksum) over(content []byte, bigEndian bool) checksum {
	if bigEndian {
		for ; len(content) >= 8; content = content[8:] {
			c.s0 += binary.BigEndian.Uint32(content) + c.s1
			c.s1 += binary.BigEndian.Uint32(content[4:]) + c.s0
		}
		return c
	}
	for ; len(content) >= 8; content = content[8:] {
		c.s0 += binary.LittleEndian.Uint32(content) + c.s1
		c.s1 += binary.LittleEndian.Uint32(content[4:]) + c.s0
	}
	return c
}
