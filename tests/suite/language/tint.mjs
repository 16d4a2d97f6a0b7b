// Reads a JSON array of WGSL texts, and writes for each Tint's first error, or null.
import { readFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const dawn = createRequire(`${process.env.ISOGPU_TINT}/`).resolve("webgpu");
const { create } = await import(pathToFileURL(dawn));
// Dawn hangs or crashes if this is collected while it has a device.
globalThis.gpu = create(["backend=null"]);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["shader-f16", "subgroups"] });

const errors = [];
for (const code of JSON.parse(readFileSync(0, "utf8"))) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  // An error in an override expression appears only now.
  if (code.includes("override ")) device.createComputePipeline({ layout: "auto", compute: { module } });
  errors.push((await device.popErrorScope())?.message ?? null);
}
// Dawn prints its warnings here too.
writeSync(1, `\n${JSON.stringify(errors)}`);
process.exit(0);
