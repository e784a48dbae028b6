module conformance

go 1.27

require batchbox v0.0.0

replace batchbox => ./.batchbox-sdk/guest-sdk/go
