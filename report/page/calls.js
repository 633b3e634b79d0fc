/* The profile's tree of locations, folded into a tree of functions. A call is one node of that.
 * Calls are numbered in the order of a walk from the root, heaviest callee first, so a subtree is
 * a range of numbers and no view needs recursion, however deep the stacks are. */
/* exported Calls */

class Calls {
    /** @param {Profile} profile */
    constructor(profile) {
        const {callers, functions, ofNode} = Calls.fold(profile);
        const order = Calls.walk(callers, Calls.weigh(profile, callers, ofNode));
        const place = new Int32Array(order.length);
        order.forEach((folded, call) => (place[folded] = call));

        /** Call 0 is the root, which has no function and is its own caller. */
        this.count = order.length;
        this.caller = order.map(folded => place[callers[folded]]);
        this.function = order.map(folded => functions[folded]);
        this.ofNode = ofNode.map(folded => place[folded]);
        /** One past the last call below each. */
        this.end = order.map((_, call) => call + 1);
        for (let call = this.count - 1; call > 0; call--)
            this.end[this.caller[call]] = Math.max(this.end[this.caller[call]], this.end[call]);
        /** Each function's calls, in ascending order. */
        this.ofFunction = profile.functions.name.map(() => /** @type {number[]} */ ([]));
        for (let call = 1; call < this.count; call++)
            this.ofFunction[this.function[call]].push(call);
    }

    /**
     * @param {Profile} profile
     * @returns {{callers: number[], functions: number[], ofNode: Int32Array}}
     */
    static fold({nodes, frames, functions: {name: names}}) {
        const callers = [0];
        const functions = [-1];
        const ofNode = new Int32Array(nodes.caller.length);
        /** @type {Map<number, number>} */
        const known = new Map();
        for (let node = 1; node < ofNode.length; node++) {
            const caller = ofNode[nodes.caller[node]];
            const callee = frames.function[nodes.frame[node]];
            const pair = caller * names.length + callee;
            ofNode[node] = known.get(pair) || callers.length;
            if (ofNode[node] === callers.length) {
                known.set(pair, callers.length);
                callers.push(caller);
                functions.push(callee);
            }
        }
        return {callers, functions, ofNode};
    }

    /**
     * @param {Profile} profile
     * @param {number[]} callers
     * @param {Int32Array} ofNode
     * @returns {Float64Array} the total of each folded node
     */
    static weigh({cells}, callers, ofNode) {
        const totals = new Float64Array(callers.length);
        cells.node.forEach((node, cell) => (totals[ofNode[node]] += cells.weight[cell]));
        for (let folded = callers.length - 1; folded > 0; folded--)
            totals[callers[folded]] += totals[folded];
        return totals;
    }

    /**
     * @param {number[]} callers
     * @param {Float64Array} totals
     * @returns {Int32Array} the folded nodes in the order of the walk
     */
    static walk(callers, totals) {
        const callees = callers.map(() => /** @type {number[]} */ ([]));
        for (let folded = 1; folded < callers.length; folded++)
            callees[callers[folded]].push(folded);
        const pending = [0];
        return new Int32Array(callers.length).map(() => {
            const next = /** @type {number} */ (pending.pop());
            for (const callee of callees[next].sort((a, b) => totals[a] - totals[b]))
                pending.push(callee);
            return next;
        });
    }

    /**
     * @param {number} call
     * @returns {number[]}
     */
    callees(call) {
        const found = [];
        for (let callee = call + 1; callee < this.end[call]; callee = this.end[callee])
            found.push(callee);
        return found;
    }

    /**
     * @param {number} call
     * @returns {number[]} from the root down to the call
     */
    path(call) {
        const found = [call];
        for (let step = call; step; step = this.caller[step])
            found.push(this.caller[step]);
        return found.reverse();
    }

    /**
     * The sum over some calls, in which a sample counts once even if it passes through several.
     * @param {number[]} members in ascending order
     * @param {Float64Array} totals of every call
     * @returns {number}
     */
    totalOnce(members, totals) {
        let sum = 0;
        let covered = 0;
        for (const call of members) {
            if (call >= covered) {
                sum += totals[call];
                covered = this.end[call];
            }
        }
        return sum;
    }
}
