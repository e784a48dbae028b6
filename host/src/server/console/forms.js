// The dialogs that change something.

import { api, part } from "./api.js";
import { button, h } from "./dom.js";

/** Shows fields, and gives their values to `submit`. That may return the page to go to. */
export function dialog(
  /** @type {string} */ title,
  /** @type {import("./dom.js").Child} */ fields,
  /** @type {string} */ verb,
  /** @type {(values: Record<string, any>) => Promise<string | void>} */ submit,
) {
  const [problem, confirm] = [h("pre.problem", { role: "alert" }), h("button.primary", {}, verb)];
  const send = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    confirm.toggleAttribute("disabled", true);
    try {
      const page = await submit(Object.fromEntries(new FormData(/** @type {HTMLFormElement} */ (event.target))));
      box.close();
      if (page) location.hash = page;
      dispatchEvent(new Event("changed"));
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
      confirm.toggleAttribute("disabled", false);
    }
  };
  const actions = h(
    "div.actions",
    {},
    button("Cancel", () => box.close()),
    confirm,
  );
  const form = h("form", { submit: send }, h("h2", {}, title), fields, problem, actions);
  const box = /** @type {HTMLDialogElement} */ (h("dialog", { close: () => box.remove() }, form));
  document.body.append(box);
  box.showModal();
}

export function field(
  /** @type {string} */ name,
  /** @type {string} */ label,
  /** @type {Record<string, any>} */ attributes = {},
  hint = "",
) {
  return h("label", {}, h("span", {}, label, hint && h("small", {}, hint)), h("input", { name, ...attributes }));
}

export function choice(/** @type {string} */ name, /** @type {string} */ label, /** @type {string[]} */ options) {
  return h(
    "label",
    {},
    h("span", {}, label),
    h(
      "select",
      { name, required: "" },
      options.map((option) => h("option", {}, option)),
    ),
  );
}

/** Asks before it sends a request. */
export function confirm(/** @type {string} */ verb, /** @type {string} */ what, /** @type {string} */ line, text = "") {
  dialog(`${verb} ${what}?`, text && h("p", {}, text), verb, async () => void (await api(line)));
}

function parameterFields(/** @type {[string, any][]} */ declared, /** @type {Record<string, string>} */ values = {}) {
  return declared.map(([name, { type = "text", default: usual }]) => {
    const given = {
      value: values[name],
      placeholder: usual === undefined ? undefined : `${usual}`,
      required: usual === undefined && "",
    };
    return field(
      `=${name}`,
      name,
      { type: type === "date" ? "date" : "text", list: type === "path" && "files", ...given },
      type,
    );
  });
}

const parametersOf = (/** @type {Record<string, string>} */ values) =>
  Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) =>
      name.startsWith("=") && value !== "" ? [[name.slice(1), value]] : [],
    ),
  );

export async function start(/** @type {string} */ job) {
  const [{ definition }, files] = await Promise.all([api(`GET /jobs/${part(job)}`), api("GET /files")]);
  const known = h(
    "datalist",
    { id: "files" },
    files.slice(0, 1000).map((/** @type {any} */ file) => h("option", { value: file.path })),
  );
  const again = h(
    "label.check",
    {},
    h("input", { type: "checkbox", name: "new" }),
    "Start another instance, although one has these parameters",
  );
  dialog(
    `Start ${job}`,
    [parameterFields(Object.entries(definition.parameters ?? {})), known, again],
    "Start",
    async (values) => {
      const { execution } = await api("POST /executions", {
        job,
        parameters: parametersOf(values),
        new: "new" in values,
      });
      return `/runs/${execution}`;
    },
  );
}

export function restart(/** @type {any} */ run, /** @type {any} */ definition) {
  const changeable = Object.entries(definition?.parameters ?? {}).filter(
    ([, parameter]) => parameter.identifying === false,
  );
  const fields = [
    h("p", {}, "It goes on from its last commit, with the job and its plugins as they are now."),
    parameterFields(changeable, run.parameters),
  ];
  dialog(`Restart run ${run.execution}`, fields, "Restart", async (values) => {
    const { execution } = await api(`POST /executions/${run.execution}/restart`, { parameters: parametersOf(values) });
    return `/runs/${execution}`;
  });
}

export async function swap(/** @type {any} */ run) {
  const versions = (await api("GET /plugins"))
    .map((/** @type {any} */ { name, version }) => `${name}@${version}`)
    .reverse();
  const fields = [
    h("p", {}, "The run moves to this version at its next commit."),
    choice("plugin", "Version", versions),
  ];
  dialog(
    "Swap a plugin",
    fields,
    "Swap",
    async (values) => void (await api(`POST /executions/${run.execution}/swap`, values)),
  );
}

/** Asks for a file, and gives it to `send`. */
export function upload(
  /** @type {string} */ title,
  /** @type {string} */ accept,
  /** @type {(file: File) => Promise<unknown>} */ send,
) {
  dialog(
    title,
    field("file", "File", { type: "file", accept, required: "" }),
    "Send",
    async ({ file }) => void (await send(file)),
  );
}

export async function schedule() {
  const fields = [
    field("name", "Name", { required: "" }),
    choice(
      "job",
      "Job",
      (await api("GET /jobs")).map((/** @type {any} */ job) => job.name),
    ),
    field("cron", "When", { required: "", placeholder: "30 2 * * *" }, "cron"),
    field("zone", "Time zone", { value: Intl.DateTimeFormat().resolvedOptions().timeZone }),
    h(
      "label",
      {},
      h("span", {}, "Parameters", h("small", {}, "NAME=VALUE on each line")),
      h("textarea", { name: "parameters" }),
    ),
    choice("missed", "Missed times that still run", ["all", "latest", "none"]),
    choice("overlap", "If the last run has not ended", ["wait", "skip", "allow"]),
  ];
  dialog("Add a schedule", fields, "Save", async ({ name, parameters, ...rule }) => {
    const lines = parameters
      .split(/\r?\n/)
      .filter(Boolean)
      .map((/** @type {string} */ line) => line.split(/=(.*)/));
    await api(`PUT /schedules/${part(name)}`, {
      ...rule,
      parameters: Object.fromEntries(lines.map((/** @type {string[]} */ [key, value = ""]) => [key, value])),
    });
  });
}
