/** Write Batchbox plugins in JavaScript or TypeScript: a plain function on one item, passed to its role. */

export type Rounding = "half-even" | "half-up" | "down" | "up";

/** A number must be whole. Any other is written as text, as in `"0.1"`. */
export type DecimalLike = Decimal | string | bigint | number;

/** An exact number that remembers its scale. Only `round` and `dividedBy` round. */
export class Decimal {
  /** `units` with its last `scale` digits behind the point: `new Decimal(1250n, 2)` is 12.50. */
  constructor(units: bigint, scale: number);
  static from(value: DecimalLike): Decimal;
  readonly units: bigint;
  readonly scale: number;
  plus(other: DecimalLike): Decimal;
  minus(other: DecimalLike): Decimal;
  times(other: DecimalLike): Decimal;
  dividedBy(other: DecimalLike, scale: number, rounding: Rounding): Decimal;
  round(scale: number, rounding: Rounding): Decimal;
  negated(): Decimal;
  abs(): Decimal;
  /** -1, 0 or 1. */
  compare(other: DecimalLike): number;
  equals(other: DecimalLike): boolean;
}

/** Fails an item or a call. */
export class Failure extends Error {
  /** `kind` is `data.*` for a bad item, `transient.*` if another try may work, and `job.*` if the job is set up wrongly. */
  constructor(kind: string, message: string, field?: string | null);
  kind: string;
  field: string | null;
}

export interface Type<T> {
  /** Only for type inference. */
  readonly value?: T;
  nullable(): Type<T | null>;
  /** What a setting, a member of the state or a column is if it is absent. */
  default(value: T extends Decimal ? DecimalLike : T): Type<T>;
  /** Describes a setting. */
  about(description: string): Type<T>;
  /** Gives a field's column another name. */
  column(name: string): Type<T>;
}

export type Members = Record<string, Type<unknown>>;
export type Of<M> = { -readonly [K in keyof M]: M[K] extends { readonly value?: infer T } ? T : never };

export const t: {
  text: Type<string>;
  /** Up to 2^53. A larger value fails its item. */
  int: Type<number>;
  bigint: Type<bigint>;
  float: Type<number>;
  bool: Type<boolean>;
  decimal: Type<Decimal>;
  /** As in `2027-01-02`. */
  date: Type<string>;
  /** As in `2027-01-02T08:30:00.000001Z`. A `Date` would lose the microseconds. */
  timestamp: Type<string>;
  bytes: Type<Uint8Array>;
  /** One JSON document, as text. */
  json: Type<string>;
  /** These three are for settings and state. */
  list<T>(element: Type<T>): Type<T[]>;
  map<T>(element: Type<T>): Type<Map<string, T>>;
  object<M extends Members>(members: M): Type<Of<M>>;
};

/** One of the inputs, as bytes. */
export interface File {
  name: string;
  size: number;
  /** Returns fewer at the end of the file, and at most 64 MiB. */
  read(offset: number, length: number): Uint8Array;
}

/** The lines of the files that `input` names. A reader's place in them is saved for it. */
export class Input implements Iterable<string> {
  /** For a test. */
  constructor(text: string);
  /** Of the line that was read last, from 1. */
  readonly lineNumber: number;
  /** The next line without its line break, or null at the end of the current file. */
  line(): string | null;
  [Symbol.iterator](): Iterator<string>;
  /** Moves to the next file, if there is one. In a reader, returning null does this. */
  nextFile(): boolean;
  /** For input that is not text. A reader keeps its place in them in its own state. */
  files(): File[];
}

/** The file that `output` names. In a test, `toString` returns what was written. */
export class Output {
  write(data: string | Uint8Array): void;
}

export interface Options<S, Z> {
  /** In the job file, `feeRate` is `fee-rate`. */
  settings?: S;
  /** All that survives a restart. A member starts as its default, or else as zero or empty. */
  state?: Z;
  /** Raise it when saved state of an earlier version would be misread. */
  stateVersion?: number;
  /** The grants that a job must give it. */
  needs?: ("input" | "output" | "database" | "http" | "commands" | "queue")[];
}

export interface Context<S, Z> {
  settings: Of<S>;
  state: Of<Z>;
  input: Input;
}

export interface Writing<S, Z> extends Context<S, Z> {
  output: Output;
}

export interface Counts {
  read: number;
  written: number;
  filtered: number;
  skipped: number;
  commits: number;
  rollbacks: number;
}

export interface Outcome {
  name: string;
  status: "STARTED" | "COMPLETED" | "FAILED" | "STOPPED";
  exitStatus: string;
  error: string | null;
  counts: Counts;
  /** Here, as in a partition's values, an integer past 2^53 is a bigint. */
  published: Record<string, unknown>;
}

export interface PartitionOutcome {
  number: number;
  values: Record<string, unknown>;
  outcome: Outcome;
  /** The saved state of the reader, each processor and each writer, as JSON gives it. */
  states: unknown[];
}

export type EventKind = `${"before" | "after"}-${"job" | "step" | "chunk"}` | "skip" | "retry";

export interface Event {
  kind: EventKind;
  partition: number | null;
  outcome: Outcome;
  reject: Record<string, unknown> | null;
}

export interface ChunkSoFar {
  number: number;
  records: number;
  elapsedMillis: number;
}

type None = Record<never, never>;
type Items<M> = Of<M> | Of<M>[] | null;
type Status = string | null | void;

// Each role returns its function, which a test can call with as much of the context as it uses.

/** The function returns the next item, or null at the end of a file or of the input. */
export function reader<O extends Members, S extends Members = None, Z extends Members = None>(
  options: Options<S, Z> & { gives: O },
  next: (context: Context<S, Z>) => Of<O> | null,
): (context: Partial<Context<S, Z>>) => Of<O> | null;

/**
 * Without `takes`, an item has all its columns. `keep` passes on the fields that `gives` does not name. `finish` returns
 * last items, with the fields of `finishGives` if they have others.
 */
export function processor<
  O extends Members,
  I extends Members = Members,
  S extends Members = None,
  Z extends Members = None,
  L extends Members = O,
  R extends Items<NoInfer<O>> = Items<O>,
>(
  options: Options<S, Z> & {
    takes?: I;
    gives: O;
    keep?: boolean;
    finishGives?: L;
    finish?: (context: Context<S, Z>) => Items<NoInfer<L>> | void;
  },
  process: (item: Of<I>, context: Context<S, Z>) => R,
): (item: Of<I>, context?: Partial<Context<S, Z>>) => R;
/** With no `gives`, it filters. */
export function processor<
  I extends Members = Members,
  S extends Members = None,
  Z extends Members = None,
  L extends Members = None,
>(
  options: Options<S, Z> & {
    takes?: I;
    finishGives?: L;
    finish?: (context: Context<S, Z>) => Items<NoInfer<L>> | void;
  },
  accepts: (item: Of<I>, context: Context<S, Z>) => boolean,
): (item: Of<I>, context?: Partial<Context<S, Z>>) => boolean;

/** `start` may write a header, and `finish` a trailer. */
export function writer<I extends Members = Members, S extends Members = None, Z extends Members = None>(
  options: Options<S, Z> & {
    takes?: I;
    start?: (context: Writing<S, Z>) => void;
    finish?: (context: Writing<S, Z>) => void;
  },
  write: (item: Of<I>, context: Writing<S, Z>) => void,
): (item: Of<I>, context?: Partial<Writing<S, Z>>) => void;

/** `save` commits the state, with the output so far. A restart or a retry goes on from there. */
export function batchlet<S extends Members = None, Z extends Members = None>(
  options: Options<S, Z>,
  run: (context: Writing<S, Z> & { save(): void }) => Status,
): (context?: Partial<Writing<S, Z> & { save(): void }>) => Status;

type Asked<Question, Answer, More = None> = <S extends Members = None, Z extends Members = None>(
  options: Options<S, Z> & More,
  answer: (question: Question, context: Context<S, Z>) => Answer,
) => (question: Question, context?: Partial<Context<S, Z>>) => Answer;

export const decider: Asked<Outcome[], string>;
export const listener: Asked<Event, Status, { events: EventKind[] }>;
/** It returns how many more records the chunk gets. */
export const checkpointPolicy: Asked<ChunkSoFar, number>;
/** It is told the number of threads, and returns the values of each partition. */
export const partitioner: Asked<number, object[]>;
export const reducer: Asked<PartitionOutcome[], Status>;

/** The step's log, where `console` writes too. */
export const log: Record<"debug" | "info" | "warn" | "error", (message: unknown) => void>;

export const step: {
  /** Tells a batchlet that it should return. */
  stopRequested(): boolean;
  thisPartition(): { number: number; count: number; values: Record<string, unknown> } | null;
  /** A key that is the same on every retry and restart: of the item at hand, or else of the plugin. */
  effectKey(): string;
  /** Sets a value that later steps can use as `${steps.STEP.NAME}`. */
  publish(name: string, value: unknown): void;
};

/** A statement takes `values` as `:name`. */
export const sql: {
  dialect(): "postgresql" | "sqlite" | null;
  /** All rows of a query, or of a change with RETURNING. */
  query<M extends Members = Members>(statement: string, values?: object, row?: M): Of<M>[];
  /** Returns how many rows it has changed. */
  execute(statement: string, values?: object): number;
  insert(table: string, items: object[]): void;
  /** An item whose key a row has already updates that row. The default is the primary key. */
  upsert(table: string, items: object[], options?: { key?: string[] }): void;
  /** Each item must find its row, and that must have the item's value in the column `version`. */
  update(table: string, items: object[], options?: { key?: string[]; version?: string }): void;
};

export const http: {
  /**
   * Any status is a response. It happens at least once, so the host adds an `Idempotency-Key` header unless the request
   * has one. In the response, the values of a repeated header are joined by ", ".
   */
  send(
    url: string,
    request?: { method?: string; headers?: Record<string, string>; body?: string | Uint8Array | File },
  ): { status: number; headers: Record<string, string>; body: Uint8Array; text(): string };
};

export const secrets: { get(name: string): string };

/** The arguments follow the operator's, and pass through no shell. */
export const commands: { run(name: string, ...words: string[]): { code: number | null; output: string } };

/** The JetStream streams of the NATS server that the plugin's `queue` key names. */
export const queue: {
  /** `created` tells a stream from an earlier one of its name. */
  inspect(stream: string): { created: bigint; first: bigint; last: bigint };
  /** The next messages from `start` on. There are none only if the stream has had none for `waitMs`. */
  fetch(
    stream: string,
    start: bigint,
    most: number,
    options?: { subject?: string; waitMs?: number },
  ): { sequence: bigint; subject: string; body: Uint8Array }[];
  /** A stream drops a repeat of an id, for which `step.effectKey` serves. */
  publish(messages: { subject: string; id: string; body: Uint8Array }[]): void;
};
