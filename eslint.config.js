import js from "@eslint/js";
import globals from "globals";
import ts from "typescript-eslint";

export default [
  { ignores: ["**/target/", "**/.batchbox-sdk/", "**/.venv/"] },
  js.configs.recommended,
  ...ts.configs.recommended,
  { languageOptions: { globals: { console: "readonly" } } },
  { files: ["host/**"], languageOptions: { globals: globals.browser } },
];
