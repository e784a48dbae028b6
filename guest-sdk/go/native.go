//go:build !wasm

package batchbox

const sandboxed = false
