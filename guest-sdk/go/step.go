package batchbox

import (
	"fmt"
	"strings"
)

// Debugf writes to the step's log, where what a plugin prints goes too.
func Debugf(format string, arguments ...any) { logf(0, format, arguments...) }

// Infof is [Debugf] at the next level.
func Infof(format string, arguments ...any) { logf(1, format, arguments...) }

// Warnf is [Infof] at the next level.
func Warnf(format string, arguments ...any) { logf(2, format, arguments...) }

func logf(level uint32, format string, arguments ...any) {
	host.log(level, strings.ToValidUTF8(fmt.Sprintf(format, arguments...), "\uFFFD"))
}

// StopRequested tells a batchlet that it should return.
func StopRequested() bool {
	return host.stopRequested()
}

// A Partition is one of Count, with its values in the plan.
type Partition struct {
	Number, Count uint32
	Values        JSON
}

// ThisPartition is nil unless the step is partitioned.
func ThisPartition() *Partition {
	return host.partition()
}

// EffectKey is the same on every retry and restart. It is that of the item at hand, or else of the plugin.
func EffectKey() string {
	return host.effectKey(current.item)
}

// Publish sets a value that later steps can use as ${steps.STEP.NAME}.
func Publish(name string, value any) error {
	text, err := toJSON(value)
	if err == nil {
		host.publish(name, text)
	}
	return err
}

// Save commits a batchlet's state, with its output so far. A restart or a retry goes on from here.
func Save(state any) error {
	text, err := toJSON(state)
	if err == nil {
		host.save(text)
	}
	return err
}
