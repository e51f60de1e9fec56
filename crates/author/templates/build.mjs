// Makes a component of policy.js: node build.mjs WIT_FOLDER OUTPUT
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { componentize } from "@bytecodealliance/componentize-js";

const [folder, output] = process.argv.slice(2);
// As one text, since not every version of its WASI shim lets componentize-js open files.
const PACKAGE = /^(\/\/\/.*\n)*package .*;$/gm;
const wit = readdirSync(folder).map((file) => readFileSync(join(folder, file), "utf8")).join("\n");
const witWorld = wit.match(PACKAGE)[0] + wit.replace(PACKAGE, "");
const disableFeatures = ["stdio", "random", "clocks", "http", "fetch-event"];
const { component } = await componentize({ sourcePath: resolve("policy.js"), witWorld, worldName: "mine", disableFeatures });
writeFileSync(output, component);
