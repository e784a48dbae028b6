// Package batchbox is for writing Batchbox plugins in Go.
//
// A plugin is a struct with a method on one item. These fields of the struct have a meaning:
//
//   - Settings, a struct that is filled from the job file, as JSON.
//   - State, all that survives a restart, which is saved as JSON.
//   - Input and Output, of the types that have those names here.
//
// If it has the method Open() error, that is called once those are set. [Export] makes it the component's.
package batchbox

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
)

// A Role is a method in one of the parts that a plugin can play.
type Role struct {
	name         string
	plugin       any
	stateVersion uint32
	keep         bool
	saves        saves
	// What a reader saves beside the plugin's state.
	reading *reading
	opened  func(resumed bool) error
	// Its interface's own functions.
	calls any
}

type saves int

const (
	never saves = iota
	ifStateful
	always
)

var exported struct {
	name, version string
	roles         map[string]*Role
}

// Export names the plugin and gives it its roles. Call it from init.
func Export(name, version string, roles ...*Role) {
	exported.name, exported.version, exported.roles = name, version, map[string]*Role{}
	var names []string
	for _, role := range roles {
		if exported.roles[role.name] != nil {
			panic("the plugin has two methods as its " + role.name)
		}
		exported.roles[role.name], names = role, append(names, role.name)
	}
	if !sandboxed && os.Getenv("BATCHBOX_DESCRIBE") != "" {
		for _, role := range roles {
			role.describe()
			schemaOf(reflect.TypeOf(role.field("State")))
		}
		fmt.Println("batchbox:", name, strings.Join(names, " "))
		os.Exit(0)
	}
}

// Keep has a processor pass on the fields that its output does not name.
func (r *Role) Keep() *Role {
	r.keep = true
	return r
}

// StateVersion says that state saved with another number would be misread. The default is 1.
func (r *Role) StateVersion(version uint32) *Role {
	r.stateVersion = version
	return r
}

func newRole[P any](name string, saves saves) (*Role, *P) {
	plugin := new(P)
	_, hasOpen := reflect.TypeOf(plugin).MethodByName("Open")
	hook[interface{ Open() error }](plugin, hasOpen)
	role := &Role{name: name, plugin: plugin, stateVersion: 1, saves: saves}
	if _, ok := role.field("Output").(*Output); ok && name != "writer" && name != "batchlet" {
		panic(fmt.Sprintf("%T is a %s, and only a writer or a batchlet has an Output", plugin, name))
	}
	return role, plugin
}

// field returns a pointer to a field of the plugin, or nil.
func (r *Role) field(name string) any {
	if field := reflect.ValueOf(r.plugin).Elem().FieldByName(name); field.IsValid() {
		return field.Addr().Interface()
	}
	return nil
}

func (r *Role) describe() description {
	schema, _ := json.Marshal(schemaOf(reflect.TypeOf(r.field("Settings"))))
	var needs []string
	if _, ok := r.field("Input").(*Input); ok {
		needs = append(needs, "input")
	}
	if _, ok := r.field("Output").(*Output); ok {
		needs = append(needs, "output")
	}
	stateless := r.saves == never || r.saves == ifStateful && r.field("State") == nil
	return description{exported.name, exported.version, string(schema), needs, r.stateVersion, stateless}
}

func (r *Role) open(settings string, state *string) error {
	if into := r.field("Settings"); into != nil {
		if err := json.Unmarshal([]byte(settings), into); err != nil {
			return Errorf("job.settings", "%v", err)
		}
	}
	if state != nil {
		if err := r.restore([]byte(*state)); err != nil {
			return Errorf("job.state", "this version of the plugin cannot read the saved state: %v", err)
		}
	}
	if plugin, ok := r.plugin.(interface{ Open() error }); ok {
		if err := plugin.Open(); err != nil {
			return err
		}
	}
	if r.opened != nil {
		return r.opened(state != nil)
	}
	return nil
}

// hook returns the plugin as an H if it has H's method. One with another signature would never be called.
//
// The caller looks up the name, as a constant. With any other, the linker would keep every method of the program.
func hook[H any](plugin any, hasName bool) (H, bool) {
	found, ok := plugin.(H)
	if hasName && !ok {
		panic(fmt.Sprintf("%T must be an %v, or name that method otherwise", plugin, reflect.TypeFor[H]()))
	}
	return found, ok
}
