package batchbox

import (
	"slices"
	"strings"
	"testing"
)

func TestAGivenInputHasTheLinesThatTheHostWouldFind(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	input := NewInput("a\r\n\nb\r" + long + "\nc\n")
	var lines []string
	for line, err := input.Line(); err == nil; line, err = input.Line() {
		lines = append(lines, line)
	}
	if !slices.Equal(lines, []string{"a", "", "b", long, "c"}) {
		t.Errorf("%.10q", lines)
	}
}

func TestAProcessorHasNoOutput(t *testing.T) {
	type plugin struct{ Output Output }
	defer func() {
		if cause, _ := recover().(string); !strings.Contains(cause, "only a writer or a batchlet") {
			t.Errorf("it panicked with %q", cause)
		}
	}()
	Filter(func(*plugin, struct{}) (bool, error) { return true, nil })
}
