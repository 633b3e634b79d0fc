/* Selects whole slices of time: by a drag over any track, or by the keys on either end's handle. */
/* exported TimeRange */

/** A pointer that moves less, in CSS pixels, clicks and does not drag. */
const SHORTEST_DRAG = 3;

class TimeRange {
    /** @param {Store} store */
    constructor(store) {
        this.store = store;
        this.area = byId("tracks");
        /** @type {{anchor: number, x: number, moved: boolean} | null} anchor is a slices' edge */
        this.drag = null;
        this.listenToPointer();
        this.listenToKeys("from");
        this.listenToKeys("to");
        store.on(["selection"], () => this.mark(store.selection));
        this.mark(store.selection);
    }

    /**
     * @param {number} x in the window
     * @returns {number} the nearest edge between slices
     */
    edgeAt(x) {
        const {first, end} = this.store.profile.slices;
        const {left, width} = byId("chart").getBoundingClientRect();
        return clamp(first + Math.round((x - left) / width * (end - first)), first, end);
    }

    /**
     * @param {number} anchor
     * @param {number} x
     * @returns {{from: number, to: number}} at least one slice
     */
    rangeTo(anchor, x) {
        const edge = this.edgeAt(x);
        const from = Math.min(anchor, edge, this.store.profile.slices.end - 1);
        return {from, to: Math.max(anchor, edge, from + 1)};
    }

    /** @returns {void} */
    listenToPointer() {
        const {area, store} = this;
        area.addEventListener("pointerdown", ({target, clientX: x, button: pressed}) => {
            if (pressed || !(target instanceof Element) || !target.closest(".track"))
                return;
            const otherEnds = new Map([["from", store.selection.to], ["to", store.selection.from]]);
            const other = otherEnds.get(target.id);
            this.drag = {anchor: other === undefined ? this.edgeAt(x) : other, x, moved: false};
        });
        addEventListener("pointermove", ({clientX: x, pointerId}) => {
            if (!this.drag || !this.drag.moved && Math.abs(x - this.drag.x) < SHORTEST_DRAG)
                return;
            this.drag.moved = true;
            area.setPointerCapture(pointerId);
            this.mark(this.rangeTo(this.drag.anchor, x));
        });
        addEventListener("pointerup", ({clientX: x}) => {
            if (this.drag && this.drag.moved)
                store.select(this.rangeTo(this.drag.anchor, x));
            this.drag = null;
        });
        addEventListener("pointercancel", () => {
            this.drag = null;
            this.mark(store.selection);
        });
    }

    /**
     * @param {"from" | "to"} side
     * @returns {void}
     */
    listenToKeys(side) {
        const {store} = this;
        const {first, end} = store.profile.slices;
        const tenth = Math.ceil((end - first) / 10);
        /** @type {(slices: number) => () => void} */
        const move = slices => () => {
            const {from, to} = store.selection;
            store.select(side === "from" ? {from: clamp(from + slices, first, to - 1)}
                : {to: clamp(to + slices, from + 1, end)});
        };
        handleKeys(byId(side), {
            ArrowLeft: move(-1),
            ArrowDown: move(-1),
            ArrowRight: move(1),
            ArrowUp: move(1),
            PageDown: move(-tenth),
            PageUp: move(tenth),
            Home: move(-Infinity),
            End: move(Infinity),
        });
    }

    /**
     * @param {{from: number, to: number}} range
     * @returns {void}
     */
    mark({from, to}) {
        const {first, end, width} = this.store.profile.slices;
        for (const [side, edge] of Object.entries({from, to})) {
            this.area.style.setProperty(`--${side}`, `${100 * (edge - first) / (end - first)}%`);
            for (const [name, slices] of Object.entries({min: first, now: edge, max: end}))
                byId(side).setAttribute(`aria-value${name}`, secondsText(slices * width));
        }
    }
}
