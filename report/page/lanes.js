/* Divides the threads into the timeline's lanes. A lane is one value of a key of --filter, so any
 * set of lanes can be asked for on the command line. Nothing is drawn here. */
/* exported Lanes, LANE_KEYS */

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {string} detail what tells it from others of that name
 * @property {string} filter the option that selects it
 * @property {number} weight
 * @property {number[]} cells
 */

/** @type {{key: LaneKey, title: string, noun: string, namedBy: LaneKey}[]} */
const LANE_KEYS = [
    {key: "tid", title: "Threads", noun: "thread", namedBy: "thread"},
    {key: "thread", title: "Thread names", noun: "thread name", namedBy: "thread"},
    {key: "pid", title: "Processes", noun: "process id", namedBy: "process"},
    {key: "process", title: "Process names", noun: "process name", namedBy: "process"},
    {key: "host", title: "Hosts", noun: "host", namedBy: "host"},
];

class Lanes {
    /**
     * @param {Profile} profile
     * @param {LaneKey} key
     */
    constructor({threads, cells}, key) {
        const {namedBy, noun} = LANE_KEYS.filter(entry => entry.key === key)[0];
        const weights = new Float64Array(threads.length);
        cells.thread.forEach((thread, cell) => (weights[thread] += cells.weight[cell]));
        /** @type {Map<string, Lane>} */
        const byFilter = new Map();
        // A thread that was renamed goes by the name under which it ran longest.
        for (const thread of [...threads.keys()].sort((a, b) => weights[b] - weights[a])) {
            const {text, filter} = threads[thread][key];
            const lane = byFilter.get(filter) || {
                name: threads[thread][namedBy].text || "(unnamed)",
                detail: namedBy === key ? "" : text,
                filter,
                weight: 0,
                cells: [],
            };
            lane.weight += weights[thread];
            byFilter.set(filter, lane);
        }
        this.key = key;
        this.noun = noun;
        /** The busiest first. */
        this.all = [...byFilter.values()].sort((a, b) => b.weight - a.weight);
        const places = new Map(this.all.map((lane, place) => [lane.filter, place]));
        this.ofThread = Int32Array.from(threads, thread => places.get(thread[key].filter) || 0);
        cells.thread.forEach((thread, cell) => this.all[this.ofThread[thread]].cells.push(cell));
    }

    /**
     * Thread ids mean nothing from one run or machine to the next.
     * @param {Profile} profile
     * @returns {LaneKey}
     */
    static usualKey({threads, results, comparison}) {
        if (!comparison && threads.some(thread => thread.host.text !== threads[0].host.text))
            return "host";
        return comparison || results > 1 ? "thread" : "tid";
    }
}
