package batchbox

// A plugin's state, from and to JSON.

import (
	"bytes"
	"encoding/json"
	"reflect"
)

func (r *Role) restore(state json.RawMessage) error {
	if r.reading != nil {
		if err := decodeStrictly(state, r.reading); err != nil {
			return err
		}
		state = r.reading.State
	}
	into := r.field("State")
	if into == nil {
		into = new(struct{})
	}
	return decodeStrictly(state, into)
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (r *Role) checkpoint() (string, error) {
	state, err := json.Marshal(r.field("State"))
	if err == nil && r.reading != nil {
		r.reading.Input, r.reading.State = host.tell(), state
		state, err = json.Marshal(r.reading)
	}
	if err != nil {
		return "", Errorf("job.state", "the state cannot be saved: %v", err)
	}
	return string(state), nil
}

// toJSON gives the value an address. With none, JSON passes over a method such as that of [math/big.Int], and writes {}.
func toJSON(value any) (string, error) {
	if value != nil {
		value = addressed(reflect.ValueOf(value)).Interface()
	}
	text, err := json.Marshal(value)
	return string(text), err
}

// addressed returns a pointer to a copy.
func addressed(value reflect.Value) reflect.Value {
	pointer := reflect.New(value.Type())
	pointer.Elem().Set(value)
	return pointer
}
