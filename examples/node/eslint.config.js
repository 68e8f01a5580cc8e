import js from "@eslint/js";

// tsc knows Node's globals, and reports the names that are undefined.
export default [js.configs.recommended, { rules: { "no-undef": "off" } }];
