/* Adds up the cells that a selection leaves. In a comparison every weight is a mean per run.
 * Nothing here touches the document. */
/* exported Tally */

/**
 * @typedef {object} Sums
 * @property {Float64Array} self by call
 * @property {Float64Array} total by call; the root's is that of the whole selection
 *
 * @typedef {object} Measures what a row of any table shows
 * @property {number} function
 * @property {number} self
 * @property {number} total
 * @property {number} samples
 * @property {number} baselineSelf
 * @property {number} baselineTotal
 */

class Tally {
    /**
     * @param {Profile} profile
     * @param {Calls} calls
     * @param {Choice} selection
     */
    constructor(profile, calls, selection) {
        const {cells, comparison} = profile;
        const {from, to, lanes, laneOfThread} = selection;
        this.profile = profile;
        this.calls = calls;
        /** The cells that are selected. */
        this.cells = new Int32Array(cells.node.length).map((_, cell) => cell).filter(cell =>
            cells.slice[cell] >= from && cells.slice[cell] < to &&
            (!lanes.size || lanes.has(laneOfThread[cells.thread[cell]])));
        this.runs = comparison ? comparison.runs : 1;
        this.weight = this.sum(cells.weight, this.runs);
        this.samples = this.sum(cells.samples, 1);
        this.baseline = comparison && this.sum(cells.baseline, comparison.baselineRuns);
        this.all = this.weight.total[0];
    }

    /**
     * @param {number[]} amounts by cell
     * @param {number} runs
     * @returns {Sums}
     */
    sum(amounts, runs) {
        const {count, caller, ofNode} = this.calls;
        const self = new Float64Array(count);
        for (const cell of this.cells)
            self[ofNode[this.profile.cells.node[cell]]] += amounts[cell];
        const total = self.slice();
        for (let call = count - 1; call > 0; call--)
            total[caller[call]] += total[call];
        return {self: self.map(sum => sum / runs), total: total.map(sum => sum / runs)};
    }

    /**
     * @param {number} named the function that the row is named for
     * @param {number[]} members calls, in ascending order
     * @returns {Measures}
     */
    measure(named, members) {
        const {weight, samples, baseline, calls} = this;
        /** @type {(sums: Sums) => number} */
        const self = sums => members.reduce((sum, call) => sum + sums.self[call], 0);
        return {
            function: named,
            self: self(weight),
            total: calls.totalOnce(members, weight.total),
            samples: self(samples),
            baselineSelf: baseline ? self(baseline) : 0,
            baselineTotal: baseline ? calls.totalOnce(members, baseline.total) : 0,
        };
    }

    /**
     * @param {number} call
     * @returns {boolean} whether any selected sample, on either side, passes through it
     */
    reaches(call) {
        return this.weight.total[call] > 0 || Boolean(this.baseline && this.baseline.total[call]);
    }

    /** @returns {Float64Array} the self weight of each node of the profile's own tree */
    byNode() {
        const {cells, nodes} = this.profile;
        const self = new Float64Array(nodes.caller.length);
        for (const cell of this.cells)
            self[cells.node[cell]] += cells.weight[cell] / this.runs;
        return self;
    }
}
