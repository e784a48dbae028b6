package batchbox

// Items, on their way from and to columns.

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unsafe"
)

// One field of each of some items.
type strided struct {
	first  unsafe.Pointer
	stride uintptr
	count  int
}

type field struct {
	wireField
	offset uintptr
	codec  codec
}

// The fields of a struct.
type fields struct {
	all    []field
	wanted []wireField
	stride uintptr
	// The fields that refer to mutable memory: pointers and byte slices.
	references []field
}

type shape[T any] struct{ *fields }

func shapeOf[T any]() *shape[T] {
	return &shape[T]{fieldsOf(reflect.TypeFor[T]())}
}

var shapes = map[reflect.Type]*fields{}

func fieldsOf(t reflect.Type) *fields {
	if known := shapes[t]; known != nil {
		return known
	}
	if t.Kind() != reflect.Struct {
		panic(fmt.Sprintf("%v is no item: an item is a struct", t))
	}
	shape := &fields{stride: t.Size()}
	for member := range t.Fields() {
		name, option, _ := strings.Cut(member.Tag.Get("batchbox"), ",")
		if name == "-" {
			continue
		}
		if name == "" {
			name = snakeCase(member.Name)
		}
		inner, nullable := member.Type, member.Type.Kind() == reflect.Pointer
		if nullable {
			inner = inner.Elem()
		}
		codec, ok := codecOf(inner)
		if !ok {
			panic(fmt.Sprintf("no column can hold the field %s of %v, which is a %v", member.Name, t, inner))
		}
		wire := wireField{name, codec.name, nullable, option == "optional"}
		shape.all, shape.wanted = append(shape.all, field{wire, member.Offset, codec}), append(shape.wanted, wire)
		if nullable || codec.name == "bytes" {
			shape.references = append(shape.references, field{wire, member.Offset, codec})
		}
	}
	shapes[t] = shape
	return shape
}

// snakeCase makes OrderID order_id, HTTPCode http_code, and SHA256 sha256.
func snakeCase(name string) string {
	var words []rune
	letters := []rune(name)
	for at, letter := range letters {
		if at > 0 && unicode.IsUpper(letter) && letters[at-1] != '_' &&
			(!unicode.IsUpper(letters[at-1]) || at+1 < len(letters) && unicode.IsLower(letters[at+1])) {
			words = append(words, '_')
		}
		words = append(words, letter)
	}
	return strings.ToLower(string(words))
}

// decode takes what the host has selected. An optional field that is absent stays zero.
func (s *shape[T]) decode(from chunk) []T {
	items := make([]T, from.Len)
	for _, field := range s.all {
		index := slices.IndexFunc(from.Columns, func(c column) bool { return c.Name == field.Name })
		if index >= 0 && len(items) > 0 {
			to := strided{unsafe.Add(unsafe.Pointer(&items[0]), field.offset), s.stride, len(items)}
			field.codec.decode(&from.Columns[index], to, field.Nullable)
		}
	}
	return items
}

// cloneReferences copies what the item's fields refer to. Items are encoded when their chunk ends, and by then the
// plugin may have changed its state or reused a buffer.
func (s *shape[T]) cloneReferences(item *T) {
	for i := range s.references {
		field := &s.references[i]
		address := unsafe.Add(unsafe.Pointer(item), field.offset)
		if field.Nullable {
			field.codec.clone(address)
			address = *(*unsafe.Pointer)(address)
		}
		if address != nil && field.Type == "bytes" {
			*(*[]byte)(address) = slices.Clone(*(*[]byte)(address))
		}
	}
}

func (s *shape[T]) encode(items []T) chunk {
	return s.encodeAt(unsafe.Pointer(unsafe.SliceData(items)), len(items))
}

func (s *fields) encodeAt(first unsafe.Pointer, count int) chunk {
	columns := make([]column, len(s.all))
	for i, field := range s.all {
		from := strided{stride: s.stride, count: count}
		if count > 0 {
			from.first = unsafe.Add(first, field.offset)
		}
		columns[i] = field.codec.encode(from, field.Nullable)
		columns[i].Name = field.Name
	}
	return chunk{uint32(count), columns}
}

// size is about how many bytes an item takes.
func (s *shape[T]) size(item *T) (size int) {
	for _, field := range s.all {
		size += 8
		at := unsafe.Add(unsafe.Pointer(item), field.offset)
		if field.Nullable {
			at = *(*unsafe.Pointer)(at)
		}
		// A slice starts as a string does.
		if at != nil && (field.Type == "text" || field.Type == "json" || field.Type == "bytes") {
			size += len(*(*string)(at))
		}
	}
	return size
}
