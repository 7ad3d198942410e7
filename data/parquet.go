package data

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"os"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"
	"github.com/tidwall/gjson"
	"github.com/x448/float16"
)

// readParquet reads each leaf of the schema as a column. A field of a struct is named with dots.
func readParquet(file, path string) (t *Table, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts the file's offsets
			t, err = nil, fmt.Errorf("%s is a damaged Parquet file: %v", file, cause)
		}
	}()
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	p, err := parquet.OpenFile(f, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, fmt.Errorf("%s is not a whole Parquet file: %w", file, err)
	}
	leaves := p.Schema().Columns()
	if p.NumRows() > MostCells/int64(max(1, len(leaves))) {
		return nil, tooMany(file)
	}
	var size int64
	for _, group := range p.Metadata().RowGroups {
		if size += group.TotalByteSize; size > MostBytes {
			return nil, tooLarge(file)
		}
	}
	t = &Table{}
	t.addRows(place{file, 1}, int(p.NumRows()))
	for _, path := range leaves {
		leaf, _ := p.Schema().Lookup(path...)
		c := column{name: listLevels.Replace(strings.Join(path, "."))}
		for _, group := range p.RowGroups() {
			if c.cells, err = appendChunk(c.cells, group.ColumnChunks()[leaf.ColumnIndex], leaf); err != nil {
				return nil, fmt.Errorf("%s is a damaged Parquet file: column %q: %w", file, c.name, err)
			}
		}
		if len(c.cells) != t.Len() {
			return nil, fmt.Errorf("%s is a damaged Parquet file: column %q has %d of %d rows", file, c.name, len(c.cells), t.Len())
		}
		t.columns = append(t.columns, c)
	}
	if description, ok := p.Lookup("huggingface"); ok && json.Valid([]byte(description)) {
		t.nameClasses(gjson.Get(description, "info.features"))
	}
	return t, nil
}

// listCell is the text that a list is kept as.
func listCell(items []string) string {
	text, _ := json.Marshal(items) // strings always can be
	return string(text)
}

// listLevels are what the format, and older versions of Arrow, put between a list's name and its items.
var listLevels = strings.NewReplacer(".list.element", "", ".list.item", "")

// appendChunk appends a cell for each row. Lists within lists are joined.
func appendChunk(cells []string, chunk parquet.ColumnChunk, leaf parquet.LeafColumn) ([]string, error) {
	reader := parquet.NewColumnChunkValueReader(chunk)
	defer reader.Close()
	var items []string
	isList, text := leaf.MaxRepetitionLevel > 0, cellText(leaf.Node.Type().LogicalType())
	closeList := func() {
		if len(items) > 1 || len(items) == 1 && items[0] != hole {
			cells[len(cells)-1] = listCell(items)
		}
		items = items[:0]
	}
	for values := make([]parquet.Value, 1024); ; {
		n, err := reader.ReadValues(values)
		for _, v := range values[:n] {
			if v.RepetitionLevel() == 0 {
				closeList()
				cells = append(cells, "")
			}
			cell := hole
			if !v.IsNull() {
				cell = text(v)
			}
			if isList {
				items = append(items, cell)
			} else if !v.IsNull() && (cell != "NaN" || v.Kind() == parquet.ByteArray) { // NaN marks a missing number
				cells[len(cells)-1] = cell
			}
		}
		if errors.Is(err, io.EOF) {
			closeList()
			return cells, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// hole stands for a null in a list, as it does in JSON.
const hole = "null"

// cellText writes values of a type, some of which are stored as another.
func cellText(logical *schema.LogicalType) func(parquet.Value) string {
	if logical == nil {
		return parquet.Value.String
	}
	switch t := logical.Value.(type) {
	case *schema.IntType:
		if !t.IsSigned {
			return func(v parquet.Value) string { return strconv.FormatUint(v.Uint64()&(1<<uint8(t.BitWidth)-1), 10) }
		}
	case *schema.Float16Type:
		return func(v parquet.Value) string {
			return fmt.Sprint(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32())
		}
	case *schema.DecimalType:
		scale := min(max(0, int(t.Scale)), 1000)
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return func(v parquet.Value) string { return new(big.Rat).SetFrac(unscaled(v), unit).FloatString(scale) }
	}
	return parquet.Value.String
}

// unscaled is a decimal's digits, stored as an integer or as big-endian two's complement.
func unscaled(v parquet.Value) *big.Int {
	switch v.Kind() {
	case parquet.Int32:
		return big.NewInt(int64(v.Int32()))
	case parquet.Int64:
		return big.NewInt(v.Int64())
	}
	bytes := v.ByteArray()
	n := new(big.Int).SetBytes(bytes)
	if n.BitLen() == 8*len(bytes) && len(bytes) > 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	return n
}
