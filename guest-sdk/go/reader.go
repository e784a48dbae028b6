package batchbox

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// It is given the most records and bytes to read.
type readerCalls = func([2]int) (records, error)

// What is saved of a reader.
type reading struct {
	Records int64           `json:"records"`
	Input   place           `json:"input"`
	State   json.RawMessage `json:"state"`
	// Whether the method has ended the current file. It is then not asked again, wherever the chunk ends.
	Ended bool `json:"ended,omitempty"`
}

// Reader returns the next item, or [io.EOF] at the end of a file or of the input.
func Reader[P, Out any](next func(*P) (Out, error)) *Role {
	role, plugin := newRole[P]("reader", always)
	gives, input, saved := shapeOf[Out](), role.input(), &reading{}
	role.reading = saved
	role.opened = func(bool) error {
		host.seek(saved.Input)
		input.lineNumber = saved.Input.Lines
		return nil
	}
	progress := func() string {
		state, _ := json.Marshal(role.field("State"))
		return fmt.Sprint(input.lineNumber, string(state))
	}
	role.calls = func(limits [2]int) (read records, _ error) {
		var items []Out
		var places []int64
		for size, hasFailed := 0, false; len(places) < limits[0] && size < limits[1]; {
			if saved.Ended {
				if len(places) > 0 || !input.NextFile() {
					break
				}
				saved.Ended = false
			}
			// A method that is stuck fails again at once. So it is enough to watch the call after a failure, and the
			// chunk's last call, which has none after it.
			before := ""
			if hasFailed || len(places)+1 == limits[0] {
				before = progress()
			}
			item, err := next(plugin)
			// One that wraps io.EOF says that something else was cut short.
			if err == io.EOF {
				saved.Ended, hasFailed = true, false
				continue
			}
			if err != nil {
				cause, last, number := toWire(err), host.lastLine(), saved.Records+1
				// A record that has failed twice was counted the first time.
				if hasFailed && read.Unreadable[len(read.Unreadable)-1].Error.Message == cause.Message {
					number--
				}
				content, where := []byte("null"), fmt.Sprint("record ", number)
				if last != nil {
					content, _ = json.Marshal(last.Text)
					where = fmt.Sprint(last.Name, " line ", input.lineNumber)
				}
				if !strings.HasPrefix(cause.Kind, "data") || before == progress() {
					cause.Message = where + ": " + cause.Message
					return read, cause.toError()
				}
				read.Unreadable = append(read.Unreadable, unreadable{uint32(len(places)), cause, string(content)})
				size += len(content)
			} else {
				items = append(items, item)
				gives.cloneReferences(&items[len(items)-1])
				size += gives.size(&item)
			}
			hasFailed = err != nil
			saved.Records++
			if places = append(places, saved.Records); input.lineNumber > 0 {
				places[len(places)-1] = input.lineNumber
			}
		}
		read.Items, read.Places = gives.encode(items), column{Name: "record", Values: values{Tag: intTag, Int: places}}
		if last := host.lastLine(); last != nil {
			read.Source, read.Places.Name = last.Name, "line"
		}
		return read, nil
	}
	return role
}
