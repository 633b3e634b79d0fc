/* The chart of the whole run with its marks and pauses, and under it the lanes, any of which can be
 * selected. time_range.js selects the time. */
/* exported Timeline */

const CHART_HEIGHT = 40;
const STRIP_HEIGHT = 16;

class Timeline {
    /** @param {Store} store */
    constructor(store) {
        const {profile} = store;
        this.store = store;
        this.chart = /** @type {HTMLCanvasElement} */ (byId("chart"));
        this.all = activity(profile, profile.cells.node.keys());
        /** The weight in one slice that fills a lane's strip. */
        this.peak = 0;
        this.width = 0;
        this.range = new TimeRange(store);
        this.rows = new Rows(byId("lanes"), index => this.makeLane(index),
            index => this.toggle(index));
        this.offerKeys();
        this.placeEvents();
        store.on(["selection", "look"], () => this.update());
    }

    /** @returns {void} */
    offerKeys() {
        const menu = /** @type {HTMLSelectElement} */ (byId("lane-key"));
        menu.append(...LANE_KEYS.map(({key, title}) => make("option", {value: key}, title)));
        menu.value = this.store.lanes.key;
        menu.addEventListener("change", () => {
            this.peak = 0;
            this.store.divideBy(LANE_KEYS[menu.selectedIndex].key);
            this.rows.moveTo(0);
        });
    }

    /**
     * @param {HTMLElement} element
     * @param {number} begin nanoseconds
     * @param {number} end
     * @returns {HTMLElement} the element
     */
    place(element, begin, end = begin) {
        const {first, end: last, width} = this.store.profile.slices;
        /** @type {(time: number) => number} */
        const percent = time => clamp(100 * (time / width - first) / (last - first), 0, 100);
        element.style.left = `${percent(begin)}%`;
        if (end > begin)
            element.style.width = `${percent(end) - percent(begin)}%`;
        return element;
    }

    /** @returns {void} */
    placeEvents() {
        const labels = {mark: "mark", pause: "paused", loss: "samples lost"};
        for (const {kind, begin, end, text} of this.store.profile.happenings) {
            const label = kind === "mark" && text || labels[kind];
            const times = [...new Set([begin, end])].map(time => (time / 1e9).toFixed(3));
            const title = `${label}: ${times.join(" to ")} s`;
            const attributes = {class: kind, role: "img", title, "aria-label": title};
            const element = make("div", attributes, make("span", {}, label));
            byId("events").append(this.place(element, begin, end));
        }
    }

    /**
     * @param {number} index
     * @returns {HTMLElement}
     */
    makeLane(index) {
        const {profile, lanes, selection, tally} = this.store;
        const {name, detail, weight, cells} = lanes.all[index];
        const attributes = {
            "class": "lane",
            "role": "option",
            "aria-selected": selection.lanes.has(index),
            "aria-posinset": index + 1,
            "aria-setsize": lanes.all.length,
        };
        const strip = make("canvas", {});
        paintActivity(strip, profile.slices, activity(profile, cells),
            {width: this.width, height: STRIP_HEIGHT, peak: this.peak});
        return make("div", attributes,
            make("div", {class: "label", title: `${name} ${detail}`},
                make("span", {class: "lane-name"}, name),
                make("span", {class: "quiet lane-detail"}, detail),
                make("span", {class: "quiet lane-weight"},
                    amountText(profile, weight / tally.runs))),
            make("div", {class: "track"}, strip));
    }

    /**
     * @param {number} index
     * @returns {void}
     */
    toggle(index) {
        const lanes = new Set(this.store.selection.lanes);
        if (!lanes.delete(index))
            lanes.add(index);
        this.store.select({lanes});
    }

    /** @returns {void} */
    update() {
        const {profile, lanes, selection} = this.store;
        const {first, end, width} = profile.slices;
        /** @type {(layers: Activity) => number} */
        const peakOf = layers => Math.max(...layers[layers.length - 1]);
        this.width = this.chart.clientWidth;
        this.peak = this.peak || lanes.all.reduce((peak, lane) =>
            Math.max(peak, peakOf(activity(profile, lane.cells))), 0);
        const chosen = [...selection.lanes].flatMap(lane => lanes.all[lane].cells);
        paintActivity(this.chart, profile.slices,
            chosen.length ? activity(profile, chosen) : this.all,
            {width: this.width, height: CHART_HEIGHT, peak: peakOf(this.all)});
        const times = axisLabels(first * width, end * width, this.width);
        byId("axis").replaceChildren(...times.map(time =>
            this.place(make("span", {}, `${secondsText(time)} s`), time)));
        byId("lane-count").textContent = plural(lanes.all.length, lanes.noun);
        byId("lanes").classList.toggle("narrowed", selection.lanes.size > 0);
        this.rows.reset(lanes.all.length);
    }
}
