package batchbox

// The types of the WIT, field for field. A pointer is an option, and a struct that starts with a tag is a variant
// whose other fields are its cases.

type tag uint8

type result[T any] struct {
	Tag tag
	Ok  T
	Err wireError
}

func (r result[T]) get() (T, error) {
	if r.Tag != 0 {
		return r.Ok, r.Err.toError()
	}
	return r.Ok, nil
}

type wireError struct {
	Kind, Message string
	Field         *string
}

type failure struct {
	Item  uint32
	Error wireError
}

type chunk struct {
	Len     uint32
	Columns []column
}

type column struct {
	Name     string
	Values   values
	Validity []uint32
}

type values struct {
	Tag       tag
	Text      texts
	Int       []int64
	Float     []float64
	Bool      []bool
	Decimal   decimals
	Date      []Date
	Timestamp []int64
	Bytes     texts
	JSON      texts
}

const (
	textTag tag = iota
	intTag
	floatTag
	boolTag
	decimalTag
	dateTag
	timestampTag
	bytesTag
	jsonTag
)

// In memory, a string is a list of bytes.
type texts struct {
	Data    string
	Offsets []uint32
}

type decimals struct {
	Low, High []int64
	Scales    []int8
}

type wireField struct {
	Name, Type         string
	Nullable, Optional bool
}

type selected struct {
	Items    chunk
	Failures []failure
}

type processed struct {
	Items    chunk
	Origins  []uint32
	Failures []failure
	Keep     bool
}

type records struct {
	Items      chunk
	Unreadable []unreadable
	Source     string
	Places     column
}

type unreadable struct {
	Index   uint32
	Error   wireError
	Content string
}

type description struct {
	Name, Version, SettingsSchema string
	Needs                         []string
	StateVersion                  uint32
	Stateless                     bool
}

type place struct {
	File   uint32 `json:"file"`
	Offset uint64 `json:"offset"`
	Lines  int64  `json:"lines"`
}

type lastLine struct{ Name, Text string }

type rows struct {
	Items chunk
	More  bool
}

type header struct{ Name, Value string }

type response struct {
	Status  uint16
	Headers []header
	Body    []byte
}
