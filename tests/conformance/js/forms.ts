// A component has one processor. This module lets the setting `does` select one of several, so that one build covers
// every form of a processor.

import { type Definition, defined } from "#roles";

const INTERFACE = "sheet-processor";

const forms = new Map<string, Definition>();

/** Unregisters the processor that was defined last, and keeps it as the form `name`. */
export function saveForm(name: string) {
  forms.set(name, defined.get(INTERFACE)!);
  defined.delete(INTERFACE);
}

/** Makes the processor that was defined last delegate to the form that `does` names, if there is one. */
export function delegateToForms() {
  const fallback = defined.get(INTERFACE)!;
  let selected = fallback;
  const createDelegate =
    (name: string) =>
    (...values: string[]) => {
      if (name === "open") selected = forms.get(JSON.parse(values[0]).does) ?? fallback;
      return selected.calls[name](...values);
    };
  const calls = Object.fromEntries(Object.keys(fallback.calls).map((name) => [name, createDelegate(name)]));
  defined.set(INTERFACE, { role: fallback.role, calls });
}
