package checkpoint

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

const numpyMagic = "\x93NUMPY"

var (
	numpyType  = regexp.MustCompile(`'descr':\s*'([^']*)'`)
	numpyOrder = regexp.MustCompile(`'fortran_order':\s*(True|False)`)
	numpyShape = regexp.MustCompile(`'shape':\s*\(([\d\s,L]*)\)`)
	digits     = regexp.MustCompile(`\d+`)
)

// ReadNumpy loads the arrays of a .npz file, or that of a .npy file under the
// name "". They must hold real numbers or booleans.
func ReadNumpy(path string) (*File, error) {
	value, err := readWith(path, decodeNumpy)
	if err != nil {
		return nil, err
	}
	arrays, several := value.(Dict)
	if !several {
		arrays = Dict{"": value}
	}
	f := &File{Tensors: map[string]Tensor{}}
	for name, array := range arrays {
		t, numeric := array.(Tensor)
		if !numeric {
			why, _ := array.(Unread)
			return nil, failure(path, fmt.Errorf("array %.80q: %s", name, cmp.Or(why, "it holds text")))
		}
		f.Tensors[name.(string)] = t
	}
	return f, nil
}

func decodeNumpy(data []byte) (any, error) {
	if bytes.HasPrefix(data, []byte(numpyMagic)) {
		return decodeArray(data)
	}
	arrays := Dict{}
	z, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("neither a .npy nor a whole .npz file: it starts with %q", data[:min(len(data), 16)])
	}
	a := archive{records: map[string]*zip.File{}, left: uint64(allowance(data)) + 1<<28} // sparse arrays compress well
	for _, member := range z.File {
		a.records[member.Name] = member
		array, err := a.read(member.Name)
		if err == nil {
			arrays[strings.TrimSuffix(member.Name, ".npy")], err = decodeArray(array)
		}
		if err != nil {
			return nil, fmt.Errorf("array %.80q: %w", member.Name, err)
		}
	}
	return arrays, nil
}

// decodeArray reads the magic, a version, the header's length, the header and the values.
func decodeArray(data []byte) (any, error) {
	if len(data) < 12 || !bytes.HasPrefix(data, []byte(numpyMagic)) {
		return nil, corrupt("it does not start as a NumPy array does")
	}
	size, data := uint64(little.Uint32(data[8:])), data[6:]
	if data[0] == 1 {
		size, data = size&math.MaxUint16, data[4:]
	} else {
		data = data[6:]
	}
	if size > uint64(len(data)) {
		return nil, corrupt("its header claims %d bytes", size)
	}
	header, body := string(data[:size]), data[size:]
	kind, order, sides := numpyType.FindStringSubmatch(header), numpyOrder.FindStringSubmatch(header), numpyShape.FindStringSubmatch(header)
	if order == nil || sides == nil {
		return nil, corrupt("its header is %s", header)
	}
	a := ndarray{descr: "records", fortran: order[1] == "True", shape: []int{}, data: body}
	if kind != nil {
		a.descr = kind[1]
	}
	for _, side := range digits.FindAllString(sides[1], maxAxes+1) {
		n, _ := strconv.Atoi(side) // too large a number becomes the largest, which is refused
		a.shape = append(a.shape, n)
	}
	return a.value(true)
}
