package batchbox

// The loops that turn a call for each item into a call for each chunk.

import (
	"errors"
	"reflect"
	"slices"
)

// A selection gives the fields of a call's items.
type selection func([]wireField) result[selected]

// each does the work on every item that has its fields, and returns those that failed.
func each[In any](takes *shape[In], items selection, work func(row int, item *In) error) ([]failure, error) {
	found, err := items(takes.wanted).get()
	if err != nil {
		return nil, err
	}
	failures, unfit, decoded := slices.Clone(found.Failures), found.Failures, takes.decode(found.Items)
	for row := range decoded {
		if len(unfit) > 0 && int(unfit[0].Item) == row {
			unfit = unfit[1:]
			continue
		}
		current.item = row
		if err := work(row, &decoded[row]); err != nil {
			// The host must take back what the item has done in the database.
			if current.changedAt == row {
				return nil, err
			}
			failures = append(failures, failure{uint32(row), toWire(err)})
		}
	}
	slices.SortFunc(failures, func(a, b failure) int { return int(a.Item) - int(b.Item) })
	return failures, nil
}

type processorCalls struct {
	process func(selection) (processed, error)
	finish  func() (chunk, error)
}

// The items that a processor has made of a chunk. The next chunk uses their room again.
type made[Out any] struct {
	items   []Out
	origins []uint32
}

func processor[P, In, Out any](work func(plugin *P, row int, item *In, to *made[Out]) error) *Role {
	role, plugin := newRole[P]("processor", ifStateful)
	takes, gives, to := shapeOf[In](), shapeOf[Out](), &made[Out]{}
	_, hasFinish := reflect.TypeOf(plugin).MethodByName("Finish")
	last, hasFinish := hook[interface{ Finish() ([]Out, error) }](plugin, hasFinish)
	role.calls = processorCalls{
		process: func(items selection) (processed, error) {
			to.items, to.origins = to.items[:0], to.origins[:0]
			processItem := func(row int, item *In) error { return work(plugin, row, item, to) }
			if len(gives.references) > 0 {
				processItem = func(row int, item *In) error {
					firstOutput := len(to.items)
					err := work(plugin, row, item, to)
					for i := firstOutput; i < len(to.items); i++ {
						gives.cloneReferences(&to.items[i])
					}
					return err
				}
			}
			failures, err := each(takes, items, processItem)
			return processed{gives.encode(to.items), to.origins, failures, role.keep}, err
		},
		finish: func() (chunk, error) {
			if !hasFinish {
				return chunk{}, nil
			}
			items, err := last.Finish()
			return gives.encode(items), err
		},
	}
	return role
}

// Processor turns an item into another, or filters it with [ErrDrop]. The plugin may have the method
// Finish() ([]Out, error), which returns last items.
func Processor[P, In, Out any](process func(*P, In) (Out, error)) *Role {
	return processor(func(plugin *P, row int, item *In, to *made[Out]) error {
		output, err := process(plugin, *item)
		if err != nil {
			return unlessDropped(err)
		}
		to.items, to.origins = append(to.items, output), append(to.origins, uint32(row))
		return nil
	})
}

// The comparison spares most items a call.
func unlessDropped(err error) error {
	if err == ErrDrop || errors.Is(err, ErrDrop) {
		return nil
	}
	return err
}

// Expander is a [Processor] that returns any number of items.
func Expander[P, In, Out any](process func(*P, In) ([]Out, error)) *Role {
	return processor(func(plugin *P, row int, item *In, to *made[Out]) error {
		outputs, err := process(plugin, *item)
		if err != nil {
			return unlessDropped(err)
		}
		for i := range outputs {
			to.items, to.origins = append(to.items, outputs[i]), append(to.origins, uint32(row))
		}
		return nil
	})
}

// Filter is a [Processor] that says which items go on as they are.
func Filter[P, In any](accepts func(*P, In) (bool, error)) *Role {
	return Processor(func(plugin *P, item In) (struct{}, error) {
		ok, err := accepts(plugin, item)
		if !ok && err == nil {
			err = ErrDrop
		}
		return struct{}{}, err
	}).Keep()
}

type writerCalls struct {
	write  func(selection) ([]failure, error)
	finish func() error
}

// Writer gives one item its effect. The plugin may have the methods Start() error for a header, and Finish() error
// for a trailer.
func Writer[P, In any](write func(*P, In) error) *Role {
	// That a state was saved shows that Start has run.
	role, plugin := newRole[P]("writer", always)
	takes, output := shapeOf[In](), role.output()
	_, hasStart := reflect.TypeOf(plugin).MethodByName("Start")
	_, hasFinish := reflect.TypeOf(plugin).MethodByName("Finish")
	first, hasStart := hook[interface{ Start() error }](plugin, hasStart)
	last, hasFinish := hook[interface{ Finish() error }](plugin, hasFinish)
	role.opened = func(resumed bool) error {
		if resumed || !hasStart {
			return nil
		}
		return output.handOver(first.Start())
	}
	role.calls = writerCalls{
		write: func(items selection) ([]failure, error) {
			failures, err := each(takes, items, func(_ int, item *In) error {
				before := len(output.pending)
				err := write(plugin, *item)
				if err != nil {
					output.pending = output.pending[:before]
				}
				return err
			})
			return failures, output.handOver(err)
		},
		finish: func() error {
			if !hasFinish {
				return nil
			}
			return output.handOver(last.Finish())
		},
	}
	return role
}
