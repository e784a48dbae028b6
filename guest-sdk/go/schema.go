package batchbox

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"
)

type object = map[string]any

// schemaOf describes settings. It panics for a type that would not come back from JSON as it was.
func schemaOf(t reflect.Type) object {
	if t == nil {
		t = reflect.TypeFor[struct{}]()
	}
	switch kind, pointer := t.Kind(), reflect.PointerTo(t); {
	case t == reflect.TypeFor[Decimal]():
		return object{"type": []string{"string", "number"}, "format": "decimal"}
	case t == reflect.TypeFor[Date]():
		return object{"type": "string", "format": "date"}
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "timestamp"}
	case pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return object{}
	case kind == reflect.String || t == reflect.TypeFor[[]byte]() || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return object{"type": "string"}
	case kind == reflect.Bool:
		return object{"type": "boolean"}
	case kind <= reflect.Uint64:
		return object{"type": "integer"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return object{"type": "number"}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem())
	case kind == reflect.Slice || kind == reflect.Array:
		return object{"type": "array", "items": schemaOf(t.Elem())}
	case kind == reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case kind == reflect.Struct:
		return structSchema(t)
	}
	panic(fmt.Sprintf("a %v cannot be in settings or state", t))
}

// The structs that are being described, of which one may hold another of its kind.
var describing = map[reflect.Type]bool{}

func structSchema(t reflect.Type) object {
	if describing[t] {
		return object{"type": "object"}
	}
	describing[t] = true
	defer delete(describing, t)
	properties, required := object{}, []string{}
	for _, field := range reflect.VisibleFields(t) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || field.Anonymous && name == "" {
			continue
		}
		if !field.IsExported() {
			panic(fmt.Sprintf(`JSON would pass over the field %s of %v: export it, or tag it json:"-"`, field.Name, t))
		}
		if name == "" {
			name = strings.ToLower(field.Name)
		}
		schema := schemaOf(field.Type)
		if about := field.Tag.Get("about"); about != "" {
			schema["description"] = about
		}
		properties[name] = schema
		if field.Type.Kind() != reflect.Pointer && !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	return object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}
}
