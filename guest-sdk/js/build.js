// Builds the plugin in the current folder into the folder that it is given. `batchbox plugin build` calls it.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import process from "node:process";
import { URL, fileURLToPath, pathToFileURL } from "node:url";

const out = process.argv[2];
const own = (/** @type {string} */ path) => fileURLToPath(new URL(path, import.meta.url));
const { name, version, main = "plugin.js" } = JSON.parse(readFileSync("package.json", "utf8"));
const esbuild = createRequire(resolve("package.json"))("esbuild");

/** Bundles the plugin, followed by `more`, and returns the file. */
function bundle(/** @type {string} */ more, /** @type {object} */ options) {
  const imports = `import { defined, exported } from ${JSON.stringify(own("src/roles.js"))};`;
  const contents = `${imports} import ${JSON.stringify(resolve(main))}; ${more}`;
  const [stdin, outfile] = [{ contents, resolveDir: resolve() }, join(out, "bundle.mjs")];
  const alias = { "batchbox-sdk": own("src/index.js") };
  esbuild.buildSync({ stdin, outfile, alias, bundle: true, format: "esm", target: "es2022", ...options });
  return outfile;
}

try {
  if (!name || !version) throw new Error("package.json needs a name and a version");
  const { defined } = await import(`${pathToFileURL(bundle("export { defined };", {}))}`);
  const roles = [...defined.keys()];
  if (roles.length === 0) throw new Error(`${main} has no role: pass a function to processor(), or another`);

  cpSync(own("../../wit"), join(out, "wit"), { recursive: true });
  const exports = roles.map((role) => `export ${role};`).join(" ");
  writeFileSync(join(out, "wit/built.wit"), `world built { include sdk-capabilities; ${exports} }`);
  const objects = roles.map((role) => {
    const camel = role.replace(/-./, (/** @type {string} */ dash) => dash[1].toUpperCase());
    return `export const ${camel} = exported(...${JSON.stringify([role, name, version])});`;
  });
  const script = bundle(objects.join("\n"), { conditions: ["batchbox"], external: ["batchbox:*"] });
  const tool = resolve("node_modules/.bin/componentize-qjs");
  const file = `${name.split("/").pop()}.wasm`;
  execFileSync(tool, ["--sync", "--wit", "wit", "--world", "built", "--js", script, "--output", file], { cwd: out });
} catch (error) {
  // Esbuild has printed its own.
  if (!(error instanceof Error && "errors" in error)) process.stderr.write(`${error}\n`);
  process.exitCode = 1;
}
