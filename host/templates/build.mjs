// Makes a component of policy.js: node build.mjs WIT_FOLDER OUTPUT
import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { componentize } from "@bytecodealliance/componentize-js";

const [witPath, output] = process.argv.slice(2);
const disableFeatures = ["stdio", "random", "clocks", "http", "fetch-event"];
const { component } = await componentize({ sourcePath: resolve("policy.js"), witPath, worldName: "mine", disableFeatures });
await writeFile(output, component);
