/* What the rows of the two trees are. A row's children are worked out only when it is opened. */
/* exported topDownBranches, bottomUpBranches */

/**
 * @typedef {object} Growth
 * @property {boolean} forks it has children
 * @property {boolean} startsOpen
 * @property {() => Branch[]} grow
 *
 * @typedef {Measures & Growth} Branch
 */

/** The top-down tree starts with the calls open that have this share of the selection. */
const OPEN_SHARE = 0.2;

/**
 * @param {Store} store
 * @returns {Float64Array} for each call, the weight that passes through a match at or below it
 */
function weightOfMatches({calls, tally, matches}) {
    const found = new Float64Array(calls.count);
    for (let call = calls.count - 1; matches && call > 0; call--) {
        if (matches[calls.function[call]])
            found[call] = tally.weight.total[call] || Number(tally.reaches(call));
        found[calls.caller[call]] += found[call];
    }
    return found;
}

/**
 * A search leaves the ways to its matches, and all that those call.
 * @param {Store} store
 * @returns {Branch[]}
 */
function topDownBranches(store) {
    const {calls, tally, matches} = store;
    const found = weightOfMatches(store);
    /** @type {(caller: number, searching: boolean) => number[]} */
    const callees = (caller, searching) =>
        calls.callees(caller).filter(call => (searching ? found[call] : tally.reaches(call)));
    /** @type {(caller: number, searching: boolean) => Branch[]} */
    const grow = (caller, searching) => callees(caller, searching).map(call => {
        const goesOn = searching && !(matches && matches[calls.function[call]]);
        return {
            ...tally.measure(calls.function[call], [call]),
            forks: callees(call, goesOn).length > 0,
            startsOpen: matches ? goesOn && found[call] >= OPEN_SHARE * found[caller]
                : tally.weight.total[call] >= OPEN_SHARE * tally.all,
            grow: () => grow(call, goesOn),
        };
    });
    return grow(0, Boolean(matches));
}

/**
 * A row's measures are those of the function at its top, as far as they came through its callers.
 * Only chains with self time are rows.
 * @param {Store} store
 * @returns {Branch[]}
 */
function bottomUpBranches(store) {
    const {calls, tally} = store;
    /** @type {(call: number) => boolean} */
    const sampled = call => Boolean(tally.weight.self[call] ||
        tally.baseline && tally.baseline.self[call]);
    /**
     * @param {number} named
     * @param {number[]} members calls of the function at the top
     * @param {number[]} reached for each member, its caller that the row stands for
     * @returns {Branch}
     */
    const branch = (named, members, reached) => ({
        ...tally.measure(named, members),
        forks: reached.some((call, index) => calls.caller[call] && sampled(members[index])),
        startsOpen: false,
        grow() {
            /** @type {Map<number, {members: number[], reached: number[]}>} */
            const byCaller = new Map();
            reached.forEach((call, index) => {
                const caller = calls.caller[call];
                if (!caller)
                    return;
                const group = byCaller.get(calls.function[caller]) || {members: [], reached: []};
                group.members.push(members[index]);
                group.reached.push(caller);
                byCaller.set(calls.function[caller], group);
            });
            return [...byCaller].filter(([, group]) => group.members.some(sampled))
                .map(([caller, group]) => branch(caller, group.members, group.reached));
        },
    });
    return store.functionRows().filter(row => row.self || row.baselineSelf).map(row => {
        const members = calls.ofFunction[row.function].filter(call => tally.reaches(call));
        return branch(row.function, members, members);
    });
}
