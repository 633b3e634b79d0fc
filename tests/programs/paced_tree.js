// See paced_tree.py.
"use strict";
const fs = require("node:fs");

const DEPTH = 14;
const ROUNDS = 120;

function build(depth) {
    return depth ? { left: build(depth - 1), right: build(depth - 1) } : null;
}

function count(tree) {
    return tree ? 1 + count(tree.left) + count(tree.right) : 1;
}

while (fs.readSync(0, Buffer.alloc(1))) {
    const began = performance.now();
    let total = 0;
    for (let round = 0; round < ROUNDS; round++)
        total += count(build(DEPTH));
    fs.writeSync(1, `${total ? (performance.now() - began) / 1000 : 0}\n`);
}
