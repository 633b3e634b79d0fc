// Workloads with known stacks: node node_workload.js NAME [ARGUMENT]. Each prints "ready", and then
// works until it is killed.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");
const zlib = require("node:zlib");
const threads = require("node:worker_threads");

let sink = 0;

function ready() {
    fs.writeSync(1, "ready\n");
}

// The number of rounds varies, so that the work does not repeat in step with the samples.
function repeat(work) {
    for (let i = 0; i < 50; i++) work(100);
    ready();
    for (;;) sink ^= work(500 + Math.floor(Math.random() * 1000));
}

function spin(rounds) {
    let hash = 1;
    for (let i = 0; i < rounds; i++) hash = (Math.imul(hash, 31) + (hash >>> 7)) ^ i; // in spin
    return hash;
}

function seventy(rounds) {
    const hash = spin(rounds * 70); // in seventy
    return hash + 1;
}

function thirty(rounds) {
    const hash = spin(rounds * 30); // in thirty
    return hash + 2;
}

function split(rounds) {
    const first = seventy(rounds); // calls seventy
    const second = thirty(rounds); // calls thirty
    return first ^ second;
}

// ---- Two functions that take turns every few microseconds

const text = Buffer.from("a few words to sum up ".repeat(1000));

function withZlib() {
    return zlib.crc32(text);
}

function withoutZlib(rounds) {
    return spin(rounds);
}

function alternate(rounds) {
    return withZlib() ^ withoutZlib(rounds);
}

// ---- Names

class Parser {
    parse(rounds) {
        return holder.inferred(rounds);
    }
}

const holder = {};
holder.inferred = function (rounds) {
    return 𝒻üñ(rounds);
};

function 𝒻üñ(rounds) {
    const sum = [rounds].map(each => spin(each * 50)); // the first callback
    return sum.map(() => spin(rounds * 50))[0]; // the second callback
}

// ---- Regular expressions, builtins and WebAssembly

function matches(rounds) {
    return /(?:a|b)*c\d$/.test("ab".repeat(rounds >> 3)) | 0;
}

function compare(a, b) {
    return a.key - b.key;
}

function sorts(rounds) {
    return Array.from({ length: rounds }, Math.random).map(key => ({ key })).sort(compare).length;
}

// A module that exports `run`, which counts down from its argument, and then calls its import.
function assemble(callback) {
    const section = (id, ...bytes) => [id, bytes.length, ...bytes];
    const body = [0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x20, 0, 0x10, 0, 0x0b];
    const bytes = [0, ...Buffer.from("asm"), 1, 0, 0, 0,
        ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7f),
        ...section(2, 1, 1, 0x6d, 1, 0x66, 0, 0),
        ...section(3, 1, 0),
        ...section(7, 1, 3, ...Buffer.from("run"), 0, 1),
        ...section(10, 1, body.length, ...body)];
    const module = new WebAssembly.Module(new Uint8Array(bytes));
    return new WebAssembly.Instance(module, { m: { f: callback } }).exports.run;
}

function calledBack() {
    return spin(20000);
}

// ---- Functions that come and go

// Function number N calls only the function `callee` with the same number. Each pair is garbage
// after a moment, so that later ones get its addresses.
function churn() {
    let kept = [];
    ready();
    for (let n = 1000; ; n++) {
        const made = new Function("rounds", `
            function callee${n}(i) { return [{ i }, i + 0.5]; }
            return function caller${n}() {
                let list = [];
                for (let i = 0; i < rounds; i++) list.push(callee${n}(i));
                return list;
            };`)(20000);
        kept.push(made());
        if (n % 4 === 0) {
            kept = [];
            global.gc();
        }
    }
}

// ---- Code that V8 discards while it runs

const setting = { factor: 1 };

function endless(isLast) {
    if (!isLast) return 0;
    setting.factor = 0.5;
    repeat(spin);
}

function inlinedCaller(isLast) {
    return endless(isLast) + setting.factor; // in inlinedCaller
}

function discarded(isLast) {
    return inlinedCaller(isLast) + 1; // in discarded
}

function deoptimize() {
    const v8 = (call, argument) => new Function("f", `%${call}(f)`)(argument);
    v8("NeverOptimizeFunction", endless);
    v8("PrepareFunctionForOptimization", inlinedCaller);
    v8("PrepareFunctionForOptimization", discarded);
    for (let i = 0; i < 10; i++) discarded(false);
    v8(process.argv[3], discarded);
    discarded(false);
    discarded(true);
}

// ---- Secrets in scripts that have no file

async function secrets(secret) {
    const source = name => `(function ${name}(work, n) { "${secret}"; return work(n * 50) + 1; })`;
    const named = (name, filename) => vm.runInThisContext(source(name), { filename });
    const module = `export default ${source("fromData")}`;
    const functions = [
        (0, eval)(`${source("fromEval")}\n//# sourceURL=${secret}`),
        (await import(`data:text/javascript,${encodeURIComponent(module)}`)).default,
        named("fromWeb", `https://user:${secret}@example.org/a.js?key=${secret}#${secret}`),
        named("fromFile", `file:///srv/my%20app/a.mjs?${secret}`),
        { [secret]: (work, n) => work(n * 50) + 1 }[secret]];
    const pattern = new RegExp(`(?:a|b)*${secret}`);
    repeat(n => functions.reduce((sum, each) => sum ^ each(spin, n), 0) ^ pattern.test("ab".repeat(99)));
}

// ---- Threads

function inWorker(rounds) {
    return split(rounds) + 1;
}

function blocked() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20); // in blocked
}

function deep(depth, rounds) {
    return depth ? deep(depth - 1, rounds) + 1 : spin(rounds * 100);
}

const workloads = {
    "70/30": () => repeat(split),
    turns: () => repeat(alternate),
    names: () => repeat(new Parser().parse),
    sorting: () => repeat(sorts),
    regexp: () => repeat(matches),
    wasm() {
        const run = assemble(calledBack);
        repeat(function callsWasm(rounds) { return run(rounds * 50) + 1; });
    },
    addon(file) {
        const addon = require(path.resolve(file));
        repeat(function callsAddon(rounds) { return addon.run(rounds * 20, calledBack) + 1; });
    },
    churn,
    deoptimize,
    secrets: () => secrets(process.env.SECRET),
    worker() {
        if (threads.isMainThread) new threads.Worker(__filename, { argv: ["worker"] });
        else repeat(inWorker);
    },
    waits() {
        ready();
        for (;;) sink ^= spin(1000000) ^ blocked();
    },
    recursion: depth => repeat(rounds => deep(Number(depth), rounds)),
};
workloads[process.argv[2]](process.argv[3]);
