// Has Dawn compile the WGSL on standard input, and prints its objections as JSON.
// The null backend validates as a browser does, with WebGPU's default limits, and needs no GPU.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const gpu = createRequire(import.meta.url)("webgpu").create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice();

device.pushErrorScope("validation");
const module = device.createShaderModule({ code: readFileSync(0, "utf8") });
const ofModule = await device.popErrorScope();

device.pushErrorScope("validation");
device.createComputePipeline({ layout: "auto", compute: { module, entryPoint: "main" } });
const ofPipeline = await device.popErrorScope();

const objections = [ofModule, ofPipeline].map((error) => error?.message ?? "");
process.stdout.write(JSON.stringify(objections), () => process.exit());
