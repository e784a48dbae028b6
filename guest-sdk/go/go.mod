module batchbox

go 1.27
