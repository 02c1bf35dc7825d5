package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
	"github.com/torpor-host/torpor/internal/server/api/types"
)

// A JSON body is held in memory whole, so it must be small. Only an import may be larger, and it is
// read a row at a time. Bundles, data and a command's input pass through as streams.
const (
	maxBody = 8 << 20
	// maxRow bounds each row of an import, and so how much the JSON decoder buffers.
	maxRow = 1 << 20
	// maxImportHosts bounds an import's memory. The limit on bytes is not enough, because
	// a short host name takes more memory than it takes in the body.
	maxImportHosts = 4 * tenantcsv.MaxRows
)

// limited returns the request's body, which fails after limit bytes. If the
// request declares a longer body, limited fails at once.
func (r *request) limited(limit int64) (io.Reader, error) {
	if r.ContentLength > limit {
		return nil, unreadable(&http.MaxBytesError{Limit: limit})
	}
	return http.MaxBytesReader(nil, r.Body, limit), nil
}

// unreadable explains a failure to read a body.
func unreadable(err error) error {
	if tooLong, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fault.Invalid.Errorf("the request is over the limit of %d MiB", tooLong.Limit>>20)
	}
	return fault.Invalid.Errorf("read the request's JSON: %w", err)
}

// decode reads a JSON body of at most limit bytes. For an empty body it returns the zero value.
func decode[T any](r *request, limit int64) (body T, err error) {
	source, err := r.limited(limit)
	if err != nil {
		return body, err
	}
	dec := json.NewDecoder(source)
	dec.DisallowUnknownFields()
	if err := dec.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, unreadable(err)
	}
	return body, nil
}

// decodeImport reads an import's body, and stops at the first row that passes a limit.
// The caller must free the claim once it no longer holds the rows.
func decodeImport(r *request, claim *importClaim) (types.Import, error) {
	source, err := r.limited(tenantcsv.MaxSize)
	if err != nil {
		return types.Import{}, err
	}
	d := &importDecoder{source: source, claim: claim}
	d.json = json.NewDecoder(d)
	d.json.DisallowUnknownFields()
	if err := d.readObject(); errors.Is(err, errImportsBusy) {
		return types.Import{}, errImportsBusy
	} else if err != nil {
		return types.Import{}, unreadable(err)
	}
	return d.list, nil
}

// importDecoder reads a [types.Import].
type importDecoder struct {
	source  io.Reader
	claim   *importClaim
	read    int64 // how many bytes have come from source
	json    *json.Decoder
	list    types.Import
	hosts   int
	refused error // why there was no room for more bytes
}

// Read feeds the JSON decoder. It enforces maxRow, because the decoder would buffer a value of any length.
func (d *importDecoder) Read(p []byte) (int, error) {
	if d.refused != nil { // The JSON decoder reads again after an error, and would miss what was dropped.
		return 0, d.refused
	}
	room := maxRow - (d.read - d.json.InputOffset())
	if room <= 0 {
		return 0, fmt.Errorf("a row or a value is over the limit of %d MiB", maxRow>>20)
	}
	n, err := d.source.Read(p[:min(int64(len(p)), room)])
	d.read += int64(n)
	d.refused = d.claim.grow(importSize{bytes: n})
	if d.refused != nil {
		return 0, d.refused
	}
	return n, err
}

func (d *importDecoder) readObject() error {
	switch first, err := d.json.Token(); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	case first != json.Delim('{'):
		return errors.New(`it is not an object, such as {"rows": [{"instance": "app/name"}]}`)
	}
	for d.json.More() {
		if err := d.readField(); err != nil {
			return err
		}
	}
	return d.readEnd()
}

func (d *importDecoder) readField() error {
	switch key, err := d.json.Token(); {
	case err != nil:
		return err
	case key == "file":
		return d.json.Decode(&d.list.File)
	case key == "reuse_data":
		return d.json.Decode(&d.list.ReuseData)
	case key == "rows":
		return d.readRows()
	default:
		return fmt.Errorf("unknown field %.80q", key)
	}
}

func (d *importDecoder) readRows() error {
	switch first, err := d.json.Token(); {
	case err != nil || first == nil:
		return err
	case first != json.Delim('['):
		return errors.New("rows is not a list")
	}
	for d.json.More() {
		if len(d.list.Rows) == tenantcsv.MaxRows {
			return fmt.Errorf("the import is over the limit of %d rows: split it", tenantcsv.MaxRows)
		}
		var row tenantcsv.Row
		if err := d.json.Decode(&row); err != nil {
			return fmt.Errorf("row %d: %w", len(d.list.Rows)+1, err)
		}
		d.hosts += len(row.Hosts)
		if d.hosts > maxImportHosts {
			return fmt.Errorf("the import is over the limit of %d hosts: split it", maxImportHosts)
		}
		if err := d.claim.grow(importSize{rows: 1, hosts: len(row.Hosts)}); err != nil {
			return err
		}
		d.list.Rows = append(d.list.Rows, row)
	}
	return d.readEnd()
}

// readEnd reads the bracket that closes a list or an object. If the bracket is missing, the body was cut off.
func (d *importDecoder) readEnd() error {
	_, err := d.json.Token()
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
