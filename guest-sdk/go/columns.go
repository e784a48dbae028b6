package batchbox

// Each type of value, from and to its column. A call is dear in WebAssembly, so these are loops over whole columns.

import (
	"reflect"
	"time"
	"unsafe"
)

type codec struct {
	name   string
	decode func(from *column, to strided, nullable bool)
	encode func(from strided, nullable bool) column
	// clone replaces the pointer in a nullable field with a pointer to a copy.
	clone func(field unsafe.Pointer)
}

func codecOf(t reflect.Type) (codec, bool) {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Decimal]():
		return newCodec[Decimal]("decimal", readDecimals, writeDecimals), true
	case t == reflect.TypeFor[Date]():
		return flat("date", dateTag, func(v *values) *[]Date { return &v.Date }), true
	case t == reflect.TypeFor[time.Time]():
		return newCodec[time.Time]("timestamp", readTimes, writeTimes), true
	case t == reflect.TypeFor[JSON]():
		return textual("json", jsonTag, func(v *values) *texts { return &v.JSON }), true
	case kind == reflect.String:
		return textual("text", textTag, func(v *values) *texts { return &v.Text }), true
	case kind == reflect.Int64 || kind == reflect.Int:
		return flat("int", intTag, func(v *values) *[]int64 { return &v.Int }), true
	case kind == reflect.Float64:
		return flat("float", floatTag, func(v *values) *[]float64 { return &v.Float }), true
	case kind == reflect.Bool:
		return flat("bool", boolTag, func(v *values) *[]bool { return &v.Bool }), true
	case t == reflect.TypeFor[[]byte]():
		return newCodec[[]byte]("bytes", readBytes, writeBytes), true
	}
	return codec{}, false
}

func cell[T any](s strided, row int) *T {
	return (*T)(unsafe.Add(s.first, uintptr(row)*s.stride))
}

func stridedOf[T any](all []T) strided {
	return strided{unsafe.Pointer(unsafe.SliceData(all)), reflect.TypeFor[T]().Size(), len(all)}
}

// newCodec adds nulls, as pointers, to the reading and writing of values of the type T.
func newCodec[T any](name string, read func(*values, strided), write func(strided) values) codec {
	decode := func(from *column, to strided, nullable bool) {
		if !nullable {
			read(&from.Values, to)
			return
		}
		all := make([]T, to.count)
		read(&from.Values, stridedOf(all))
		for row := range all {
			if row/32 >= len(from.Validity) || from.Validity[row/32]>>(row%32)&1 == 1 {
				*cell[*T](to, row) = &all[row]
			}
		}
	}
	encode := func(from strided, nullable bool) column {
		if !nullable {
			return column{Values: write(from)}
		}
		all, validity := make([]T, from.count), make([]uint32, (from.count+31)/32)
		for row := range all {
			if value := *cell[*T](from, row); value != nil {
				all[row] = *value
				validity[row/32] |= 1 << (row % 32)
			}
		}
		if from.count%32 > 0 {
			validity[len(validity)-1] |= ^uint32(0) << (from.count % 32)
		}
		return column{Values: write(stridedOf(all)), Validity: validity}
	}
	clone := func(field unsafe.Pointer) {
		if pointer := (**T)(field); *pointer != nil {
			*pointer = new(**pointer)
		}
	}
	return codec{name, decode, encode, clone}
}

func flat[T any](name string, tag tag, list func(*values) *[]T) codec {
	read := func(from *values, to strided) {
		for row, value := range *list(from) {
			*cell[T](to, row) = value
		}
	}
	return newCodec[T](name, read, func(from strided) values {
		all, written := make([]T, from.count), values{Tag: tag}
		for row := range all {
			all[row] = *cell[T](from, row)
		}
		*list(&written) = all
		return written
	})
}

func textual(name string, tag tag, list func(*values) *texts) codec {
	read := func(from *values, to strided) {
		data, offsets := list(from).Data, list(from).Offsets
		for row := range to.count {
			*cell[string](to, row) = data[offsets[row]:offsets[row+1]]
		}
	}
	return newCodec[string](name, read, func(from strided) values {
		written := values{Tag: tag}
		*list(&written) = join(from)
		return written
	})
}

// join takes strings, or slices of bytes, which start as strings do.
func join(from strided) texts {
	offsets := make([]uint32, from.count+1)
	for row := range from.count {
		offsets[row+1] = offsets[row] + uint32(len(*cell[string](from, row)))
	}
	data := make([]byte, offsets[from.count])
	for row := range from.count {
		copy(data[offsets[row]:], *cell[string](from, row))
	}
	return texts{unsafe.String(unsafe.SliceData(data), len(data)), offsets}
}

func readBytes(from *values, to strided) {
	data, offsets := []byte(from.Bytes.Data), from.Bytes.Offsets
	for row := range to.count {
		*cell[[]byte](to, row) = data[offsets[row]:offsets[row+1]:offsets[row+1]]
	}
}

func writeBytes(from strided) values {
	return values{Tag: bytesTag, Bytes: join(from)}
}

func readTimes(from *values, to strided) {
	for row, micros := range from.Timestamp {
		*cell[time.Time](to, row) = time.UnixMicro(micros).UTC()
	}
}

func writeTimes(from strided) values {
	micros := make([]int64, from.count)
	for row := range micros {
		micros[row] = cell[time.Time](from, row).UnixMicro()
	}
	return values{Tag: timestampTag, Timestamp: micros}
}

func readDecimals(from *values, to strided) {
	all := &from.Decimal
	for row, low := range all.Low {
		decimal := cell[Decimal](to, row)
		decimal.units, decimal.scale = low, uint8(all.Scales[min(row, len(all.Scales)-1)])
		if len(all.High) > 0 && all.High[row] != low>>63 {
			*decimal = fromHalves(all.High[row], low, decimal.scale)
		}
	}
}

func writeDecimals(from strided) values {
	all, isUniform := decimals{Low: make([]int64, from.count), Scales: make([]int8, max(from.count, 1))}, true
	for row := range from.count {
		decimal := cell[Decimal](from, row)
		all.Low[row], all.Scales[row] = decimal.units, int8(decimal.scale)
		isUniform = isUniform && all.Scales[row] == all.Scales[0]
		if decimal.wide != nil && all.High == nil {
			all.High = make([]int64, from.count)
		}
	}
	for row := range all.High {
		all.High[row], all.Low[row] = cell[Decimal](from, row).halves()
	}
	if isUniform {
		all.Scales = all.Scales[:1]
	}
	return values{Tag: decimalTag, Decimal: all}
}
