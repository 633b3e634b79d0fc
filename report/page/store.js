/* What the reader has chosen: a part of the run, a search and a function. Views change it here and
 * hear of changes from here, and never call each other. */
/* exported Store */

/**
 * @typedef {object} Choice a part of the run
 * @property {number} from the first slice
 * @property {number} to one past the last
 * @property {Lanes["ofThread"]} laneOfThread
 * @property {Set<number>} lanes empty for all
 *
 * @typedef {"selection" | "search" | "function" | "look"} Topic
 */

class Store {
    /** @param {Profile} profile */
    constructor(profile) {
        this.profile = profile;
        this.calls = new Calls(profile);
        this.shortNames = profile.functions.name.map(shortName);
        /** The root of incomplete stacks, which is no function; or -1. */
        this.standIn = profile.functions.name.findIndex((name, index) =>
            name === "[incomplete]" && !profile.functions.module[index]);
        this.lanes = new Lanes(profile, Lanes.usualKey(profile));
        /** @type {Choice} */
        this.selection = this.everything();
        this.tally = new Tally(profile, this.calls, this.selection);
        /** @type {boolean[] | null} by function; null without a search */
        this.matches = null;
        /** The function whose code is shown, or -1. */
        this.function = -1;
        /** @type {{topics: Topic[], listener: () => void}[]} */
        this.listeners = [];
    }

    /**
     * @param {Topic[]} topics
     * @param {() => void} listener
     * @returns {void}
     */
    on(topics, listener) {
        this.listeners.push({topics, listener});
    }

    /**
     * @param {Topic} topic
     * @returns {void}
     */
    announce(topic) {
        for (const {topics, listener} of this.listeners) {
            if (topics.includes(topic))
                listener();
        }
    }

    /** @returns {Choice} */
    everything() {
        const {first, end} = this.profile.slices;
        return {from: first, to: end, laneOfThread: this.lanes.ofThread, lanes: new Set()};
    }

    /** @returns {boolean} */
    narrowsTime() {
        const {first, end} = this.profile.slices;
        return this.selection.from > first || this.selection.to < end;
    }

    /** @returns {boolean} */
    narrows() {
        return this.narrowsTime() || this.selection.lanes.size > 0;
    }

    /**
     * @param {Partial<Choice>} change
     * @returns {void}
     */
    select(change) {
        this.selection = {...this.selection, ...change};
        this.tally = new Tally(this.profile, this.calls, this.selection);
        this.announce("selection");
    }

    /**
     * @param {LaneKey} key
     * @returns {void}
     */
    divideBy(key) {
        this.lanes = new Lanes(this.profile, key);
        this.select({laneOfThread: this.lanes.ofThread, lanes: new Set()});
    }

    /**
     * @param {((name: string) => boolean) | null} test
     * @returns {void}
     */
    search(test) {
        this.matches = test && this.profile.functions.name.map(test);
        this.announce("search");
    }

    /**
     * @param {number} chosen a function
     * @returns {void}
     */
    show(chosen) {
        this.function = chosen;
        this.announce("function");
    }

    /** @returns {Measures[]} for each function that the selection has and the search finds */
    functionRows() {
        return this.calls.ofFunction
            .map((members, index) => this.tally.measure(index, members))
            .filter(row => (row.total || row.baselineTotal) && row.function !== this.standIn &&
                (!this.matches || this.matches[row.function]));
    }
}
