export { batchlet, checkpointPolicy, decider, listener, partitioner, reducer } from "./calls.js";
export { commands, http, log, queue, secrets, sql, step } from "./capabilities.js";
export { Decimal } from "./decimal.js";
export { Failure } from "./failure.js";
export { Input, Output } from "./files.js";
export { processor, reader, writer } from "./stages.js";
export { t } from "./types.js";
