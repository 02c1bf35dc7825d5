package walstream

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
)

const (
	// maxFollowed is how many logs an agent follows. Further databases are read as files.
	maxFollowed = 100
	maxMessage  = 64 << 10
	// maxFile is the largest file that is replicated. It also bounds what an agent may report or spool.
	maxFile = 1 << 40
)

// verb is what the node asks of an agent.
type verb string

const (
	// follow begins to read a database's log, from its first frame.
	follow verb = "follow"
	// take asks for the pages committed since the follow or the previous take.
	take verb = "take"
	// forget stops following a log.
	forget verb = "forget"
)

type request struct {
	Verb verb
	Path []byte // of the database; bytes, as it need not be UTF-8
}

// reply is followed by Count pages in rising order, each after its number as four big-endian bytes.
type reply struct {
	// Lost says that the log is not being followed: it cannot be read, or frames were missed.
	Lost bool

	PageSize int
	Pages    uint32 // the database's size after the last commit; zero if there was none
	Count    int
}

func send[M request | reply](w io.Writer, message M) error { return json.NewEncoder(w).Encode(message) }

func receive[M request | reply](r *bufio.Reader) (message M, _ error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return message, err
	}
	if json.Unmarshal(line, &message) != nil { // A line that is not JSON is the error message of a failing agent.
		return message, fmt.Errorf("it said %.200q", line)
	}
	return message, nil
}
