// node --allow-natives-syntax node_calls.js [INTRINSIC]: makes each kind of call once between two
// SIGUSR2, after compiling the functions with one of V8's intrinsics. A comment "f > g" says that
// f calls g on that line.
"use strict";
const zlib = require("node:zlib");

function leaf(x) {
    return (x * 3) | 0;
}

function plain(x) {
    const y = leaf(x); // plain > leaf
    return y + 1;
}

function surplus(x) {
    const y = leaf(x, 1, 2, 3, 4); // surplus > leaf
    return y + 1;
}

function applied(x) {
    const y = leaf.apply(null, [x, x]); // applied > leaf
    return y + 1;
}

function Made(x) {
    this.x = leaf(x); // Made > leaf
}

function constructs(x) {
    return new Made(x).x; // constructs > Made
}

function* generator(x) {
    yield leaf(x); // generator > leaf
}

function resumes(x) {
    return generator(x).next().value; // resumes > generator
}

function compare(a, b) {
    return a - b;
}

function sorts(x) {
    return [x, 2, 1].sort(compare)[0]; // sorts > compare
}

function toJSON() {
    return 1;
}

function reenters() {
    return JSON.stringify({ toJSON }).length; // reenters > toJSON
}

function thrower(x) {
    throw x;
}

function catches(x) {
    try {
        return thrower(x); // catches > thrower
    } catch (caught) {
        return caught;
    }
}

const pattern = /a+b/;

function matches() {
    return pattern.test("xaab") ? 1 : 0; // matches > (regexp)
}

function direct(x) {
    return Math.tan(x + 0.5) > 0 ? 1 : 0;
}

const bytes = Buffer.alloc(8);

function native() {
    return zlib.crc32(bytes) & 1; // native > crc32
}

function all(x) {
    let sum = plain(x); // all > plain
    sum += surplus(x); // all > surplus
    sum += applied(x); // all > applied
    sum += constructs(x); // all > constructs
    sum += resumes(x); // all > resumes
    sum += sorts(x); // all > sorts
    sum += reenters(); // all > reenters
    sum += catches(x); // all > catches
    sum += matches(); // all > matches
    sum += direct(x); // all > direct
    sum += native(); // all > native
    return sum;
}

const intrinsic = name => new Function("f", `%${name}(f)`);
const functions = [leaf, plain, surplus, applied, Made, constructs, generator, resumes, compare,
    sorts, toJSON, reenters, thrower, catches, matches, direct, native, all];
if (process.argv[2]?.startsWith("Optimize"))
    functions.forEach(intrinsic("PrepareFunctionForOptimization"));
for (let i = 0; i < 20; i++) all(i);
if (process.argv[2]) functions.forEach(intrinsic(process.argv[2]));
all(3);
all(3);
process._kill(process.pid, 12);
all(3);
process._kill(process.pid, 12);
