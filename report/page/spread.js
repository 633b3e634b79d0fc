/* Spreads the selected samples over a function's source lines and over its instructions. */
/* exported weighLines, weighInstructions */

/** @typedef {{self: number, total: number}} Heat a total has what is called or inlined there */

/**
 * @template Row
 * @param {Store} store
 * @param {Row[]} rows
 * @param {(number | undefined)[]} rowOfFrame
 * @returns {(Row & Heat)[]}
 */
function spread({profile: {nodes}, tally}, rows, rowOfFrame) {
    const weighed = rows.map(row => ({...row, self: 0, total: 0}));
    const self = tally.byNode();
    const total = self.slice();
    for (let node = total.length - 1; node > 0; node--) {
        total[nodes.caller[node]] += total[node];
        const row = rowOfFrame[nodes.frame[node]];
        if (row === undefined || !total[node])
            continue;
        let above = nodes.caller[node];
        while (above && rowOfFrame[nodes.frame[above]] !== row)
            above = nodes.caller[above];
        weighed[row].self += self[node];
        weighed[row].total += above ? 0 : total[node];
    }
    return weighed;
}

/**
 * @param {Store} store
 * @param {Listing} listing
 * @returns {(Listing["lines"][number] & Heat)[]}
 */
function weighLines(store, listing) {
    const {frames} = store.profile;
    const rows = new Map(listing.lines.map(({file, line}, row) => [`${file}:${line}`, row]));
    return spread(store, listing.lines, frames.function.map((owner, frame) =>
        (owner === listing.function && frames.build[frame] === listing.build
            ? rows.get(`${frames.file[frame]}:${frames.line[frame]}`) : undefined)));
}

/**
 * An instruction has its samples, whichever function was inlined there.
 * @param {Store} store
 * @param {Listing} listing
 * @returns {(Instruction & Heat)[]}
 */
function weighInstructions(store, listing) {
    const {frames, functions: {module}} = store.profile;
    const rows = new Map(listing.instructions.map(({address}, row) => [address, row]));
    return spread(store, listing.instructions, frames.function.map((owner, frame) =>
        (module[owner] === module[listing.function] && frames.build[frame] === listing.build
            ? rows.get(frames.address[frame]) : undefined)));
}
