package batchbox

// The canonical ABI, for the types in wire.go. A chunk crosses in a few dozen copies, so reflection costs nothing.

import (
	"reflect"
	"runtime/debug"
	"unsafe"
)

const sandboxed = true

// What the host hands over lies outside Go's heap, because the collector may ask for the time, which no plugin may
// do while the host allocates. It is copied to the heap at once.
var arena struct {
	start, next, end uintptr
	// Until then, only the WASI adapter allocates, and it keeps what it gets.
	ready bool
}

// All that was handed to the host and may still be read.
var pinned []unsafe.Pointer

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

func init() {
	arena.ready = true
	// A chunk leaves little that is alive, so the collector would run every few chunks.
	debug.SetGCPercent(200)
}

//go:wasmexport cabi_realloc
func realloc(_, _, align, size uint32) uint32 {
	if !arena.ready {
		return uint32(uintptr(sbrk(uintptr(size))))
	}
	start := (arena.next + uintptr(align) - 1) &^ (uintptr(align) - 1)
	if arena.start == 0 || start+uintptr(size) > arena.end {
		length := max(2*(arena.end-arena.start), uintptr(size), 256<<10)
		start = uintptr(sbrk(length))
		arena.start, arena.end = start, start+length
	}
	arena.next = start + uintptr(size)
	return uint32(start)
}

type layout struct {
	size, align uint32
	// Of each field of a record, or of each case of a variant or an option.
	offsets   []uint32
	isVariant bool
}

var layouts = map[reflect.Type]*layout{}

func roundUp(offset, align uint32) uint32 {
	return (offset + align - 1) / align * align
}

func layoutOf(t reflect.Type) *layout {
	if known := layouts[t]; known != nil {
		return known
	}
	l := &layout{size: uint32(t.Size()), align: max(uint32(t.Size()), 1)}
	switch t.Kind() {
	case reflect.String, reflect.Slice:
		l.size, l.align = 8, 4
	case reflect.Pointer:
		inner := layoutOf(t.Elem())
		*l = layout{size: inner.align + inner.size, align: inner.align, offsets: []uint32{inner.align}}
	case reflect.Struct:
		*l = layout{align: 1, isVariant: t.NumField() > 0 && t.Field(0).Type == reflect.TypeFor[tag]()}
		for i := range t.NumField() {
			l.align = max(l.align, layoutOf(t.Field(i).Type).align)
		}
		for i := range t.NumField() {
			field := layoutOf(t.Field(i).Type)
			offset := roundUp(l.size, field.align)
			if l.isVariant && i > 0 {
				offset = l.align
			}
			l.offsets, l.size = append(l.offsets, offset), max(l.size, offset+field.size)
		}
		l.size = roundUp(l.size, l.align)
	}
	layouts[t] = l
	return l
}

func at[T any](address uint32) *T {
	return (*T)(unsafe.Add(nil, address))
}

func pin(pointer unsafe.Pointer) uint32 {
	pinned = append(pinned, pointer)
	return uint32(uintptr(pointer))
}

func allocate(size uint32) uint32 {
	return pin(unsafe.Pointer(unsafe.SliceData(make([]uint64, size/8+1))))
}

func copyBytes(to, from unsafe.Pointer, length uintptr) {
	copy(unsafe.Slice((*byte)(to), length), unsafe.Slice((*byte)(from), length))
}

// isFlat says whether a list of them lies in memory as the host has it.
func isFlat(t reflect.Type) bool {
	return t.Kind() <= reflect.Float64
}

func load(v reflect.Value, address uint32) {
	l := layoutOf(v.Type())
	switch v.Kind() {
	case reflect.String, reflect.Slice:
		loadList(v, *at[uint32](address), *at[uint32](address + 4))
	case reflect.Pointer:
		if *at[bool](address) {
			v.Set(reflect.New(v.Type().Elem()))
			load(v.Elem(), address+l.offsets[0])
		}
	case reflect.Struct:
		for i, offset := range l.offsets {
			if !l.isVariant || i == 0 || i == 1+int(*at[tag](address)) {
				load(v.Field(i), address+offset)
			}
		}
	default:
		copyBytes(v.Addr().UnsafePointer(), unsafe.Add(nil, address), uintptr(l.size))
	}
}

func loadList(v reflect.Value, address, length uint32) {
	if v.Kind() == reflect.String {
		v.SetString(string(unsafe.Slice(at[byte](address), length)))
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), int(length), int(length)))
	size := layoutOf(v.Type().Elem()).size
	if isFlat(v.Type().Elem()) {
		copyBytes(v.UnsafePointer(), unsafe.Add(nil, address), uintptr(size*length))
		return
	}
	for i := range length {
		load(v.Index(int(i)), address+i*size)
	}
}

func store(v reflect.Value, address uint32) {
	l := layoutOf(v.Type())
	switch v.Kind() {
	case reflect.String, reflect.Slice:
		*at[uint32](address), *at[uint32](address + 4) = storeList(v), uint32(v.Len())
	case reflect.Pointer:
		if *at[bool](address) = !v.IsNil(); !v.IsNil() {
			store(v.Elem(), address+l.offsets[0])
		}
	case reflect.Struct:
		for i, offset := range l.offsets {
			if !l.isVariant || i == 0 || i == 1+int(v.Field(0).Uint()) {
				store(v.Field(i), address+offset)
			}
		}
	default:
		copyBytes(unsafe.Add(nil, address), v.Addr().UnsafePointer(), uintptr(l.size))
	}
}

func storeList(v reflect.Value) uint32 {
	if v.Len() == 0 {
		return 0
	}
	if v.Kind() == reflect.String || isFlat(v.Type().Elem()) {
		return pin(v.UnsafePointer())
	}
	size := layoutOf(v.Type().Elem()).size
	address := allocate(size * uint32(v.Len()))
	for i := range v.Len() {
		store(v.Index(i), address+uint32(i)*size)
	}
	return address
}

// lower returns the address of a string's bytes or a slice's elements, as the host takes them.
func lower(list any) uint32 {
	return storeList(reflect.ValueOf(list))
}

func length[T ~string | ~[]byte | ~[]string | ~[]column | ~[]header | ~[]Outgoing | ~[]wireField](list T) uint32 {
	return uint32(len(list))
}

// lift copies a string or a list that the host has passed.
func lift[T any](address, length uint32) (list T) {
	loadList(reflect.ValueOf(&list).Elem(), address, length)
	return list
}

// take copies a value that the host has left, and frees all that came with it.
func take[T any](address uint32) (value T) {
	load(reflect.ValueOf(&value).Elem(), address)
	release()
	return value
}

func release() {
	arena.next = arena.start
	clear(pinned)
	pinned = pinned[:0]
}

// ask calls an import that leaves its result at an address.
func ask[T any](call func(answer uint32)) T {
	answer := allocate(layoutOf(reflect.TypeFor[T]()).size)
	call(answer)
	return take[T](answer)
}

// give returns the address of an export's result.
func give[T any](value T) uint32 {
	release()
	address := allocate(layoutOf(reflect.TypeFor[T]()).size)
	store(reflect.ValueOf(&value).Elem(), address)
	return address
}
