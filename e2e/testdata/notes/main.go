// Notes stores the body of each POST in PostgreSQL, and answers it with all that are stored.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

const script = `create table if not exists notes (id serial, note text);
insert into notes (note) values (:'note');
select string_agg(note, ' ' order by id) from notes;`

func main() {
	http.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		note, _ := io.ReadAll(r.Body)
		psql := exec.CommandContext(r.Context(), os.Args[1], "-qAt", "-v", "ON_ERROR_STOP=1", "-v", "note="+string(note), os.Getenv("DATABASE_URL"))
		psql.Stdin, psql.Stderr = strings.NewReader(script), os.Stderr
		notes, err := psql.Output()
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = w.Write(notes)
	})
	log.Fatal(http.ListenAndServe(":3000", nil))
}
