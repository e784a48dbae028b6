package batchbox

// The database that a plugin's `database` key grants.

import (
	"reflect"
	"strings"
)

// Dialect is postgresql or sqlite, or empty if the plugin has no database.
func Dialect() string {
	if dialect := host.dialect(); dialect != nil {
		return *dialect
	}
	return ""
}

func valuesOf(item any) chunk {
	if item == nil {
		return chunk{}
	}
	value := reflect.Indirect(reflect.ValueOf(item))
	return fieldsOf(value.Type()).encodeAt(addressed(value).UnsafePointer(), 1)
}

// Query returns all rows of a query, or of a change with RETURNING. The statement takes the fields of values, a
// struct or nil, as :name.
func Query[Row any](statement string, values any) ([]Row, error) {
	found, err := host.query(statement, valuesOf(values)).get()
	if err != nil {
		return nil, err
	}
	if strings.Contains(strings.ToLower(statement), "returning") {
		current.changedAt = current.item
	}
	if found.More {
		return nil, Errorf("limit.returned", "the query's rows take more than the plugin's `returned` limit")
	}
	shape := shapeOf[Row]()
	rows, err := host.selectFields(found.Items, shape.wanted).get()
	if err == nil {
		err = first(rows.Failures)
	}
	return shape.decode(rows.Items), err
}

// Execute takes values as [Query] does, and returns how many rows it has changed.
func Execute(statement string, values any) (int64, error) {
	outcomes, err := changed(host.execute(statement, valuesOf(values)))
	if err != nil {
		return 0, err
	}
	count, err := outcomes[0].get()
	return int64(count), err
}

// Insert adds rows in bulk.
func Insert[Row any](table string, rows ...Row) error {
	return written(host.insert(table, shapeOf[Row]().encode(rows)))
}

// Upsert is [Insert], but an item whose key a row has already updates that row. A nil key is the primary key.
func Upsert[Row any](table string, key []string, rows ...Row) error {
	return written(host.upsert(table, key, shapeOf[Row]().encode(rows)))
}

// Update is [Upsert], but each item must find its row. If version names a column, the row must have the item's value
// there, which goes up by one.
func Update[Row any](table string, key []string, version string, rows ...Row) error {
	return written(host.update(table, key, version, shapeOf[Row]().encode(rows)))
}

func changed[T any](answer result[T]) (T, error) {
	if answer.Tag == 0 {
		current.changedAt = current.item
	}
	return answer.get()
}

func written(answer result[[]failure]) error {
	failures, err := changed(answer)
	if err != nil {
		return err
	}
	return first(failures)
}

func first(failures []failure) error {
	if len(failures) == 0 {
		return nil
	}
	return failures[0].Error.toError()
}
