/* The flame graph's zoom, breadcrumb, tooltip and keys. flame_paint.js draws it. */
/* exported Flame */

/** How many of the zoomed call's nearest callers the breadcrumb names. */
const CRUMBS = 4;

class Flame {
    /** @param {Store} store */
    constructor(store) {
        this.store = store;
        this.scroller = byId("flame-graph");
        this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
        /** The call that fills the width. */
        this.top = 0;
        /** The call that the pointer or the keyboard is on. */
        this.cursor = 0;
        /** @type {Box[]} */
        this.boxes = [];
        byId("legend").append(...flameLegend(store.profile));
        this.listenToPointer();
        this.listenToKeys();
        this.scroller.addEventListener("scroll", () => this.paint());
        store.on(["look"], () => this.scroller.clientWidth && this.update());
    }

    /** @returns {void} */
    listenToPointer() {
        const {canvas} = this;
        canvas.addEventListener("pointermove", event => {
            const box = this.boxAt(event);
            canvas.style.cursor = box ? "pointer" : "";
            if (box)
                this.point(box, event.clientX, event.clientY);
            else
                hideTooltip();
        });
        canvas.addEventListener("pointerleave", hideTooltip);
        canvas.addEventListener("click", event => {
            const box = this.boxAt(event);
            if (box)
                this.enter(box.call);
        });
    }

    /** @returns {void} */
    listenToKeys() {
        const {caller} = this.store.calls;
        /** @type {(step: number) => void} */
        const sideways = step => {
            const here = this.boxes.find(box => box.call === this.cursor);
            const level = this.boxes.filter(box => here && box.depth === here.depth);
            this.moveTo(level[level.findIndex(box => box === here) + step]);
        };
        handleKeys(this.scroller, {
            ArrowUp: () => this.moveTo(this.boxes.find(box => box.call === caller[this.cursor])),
            ArrowDown: () =>
                this.moveTo(this.boxes.find(box => box.depth && caller[box.call] === this.cursor)),
            ArrowLeft: () => sideways(-1),
            ArrowRight: () => sideways(1),
            Enter: () => this.enter(this.cursor),
            Backspace: () => this.zoom(caller[this.top]),
            Escape: () => this.zoom(0),
        });
        this.scroller.addEventListener("blur", hideTooltip);
    }

    /**
     * @param {MouseEvent} event
     * @returns {Box | undefined}
     */
    boxAt({offsetX: x, offsetY: y}) {
        const depth = Math.floor((y + this.scroller.scrollTop) / BOX_HEIGHT);
        return this.boxes.find(box => box.depth === depth && x >= box.left &&
            x < box.left + box.width);
    }

    /**
     * @param {Box | undefined} box
     * @returns {void}
     */
    moveTo(box) {
        if (!box)
            return;
        const {scroller} = this;
        const bottom = (box.depth + 1) * BOX_HEIGHT;
        scroller.scrollTop =
            clamp(scroller.scrollTop, bottom - scroller.clientHeight, bottom - BOX_HEIGHT);
        const {left, top} = scroller.getBoundingClientRect();
        this.point(box, left + box.left, top + bottom - scroller.scrollTop - BOX_HEIGHT / 2);
        byId("spoken").textContent = byId("tooltip").innerText;
    }

    /**
     * @param {Box} box
     * @param {number} x where the tooltip goes
     * @param {number} y
     * @returns {void}
     */
    point(box, x, y) {
        const {profile, calls, tally} = this.store;
        const row = tally.measure(calls.function[box.call], [box.call]);
        const facts = measureFacts(this.store, row);
        if (box.call && profile.functions.module[row.function])
            facts.push(["Module", profile.functions.module[row.function]]);
        showTooltip(x, y, box.call ? profile.functions.name[row.function] : "All samples", facts);
        this.outline(box);
    }

    /**
     * @param {Box} box
     * @returns {void}
     */
    outline({call, depth, left, width}) {
        this.cursor = call;
        Object.assign(byId("flame-cursor").style, {
            left: `${left}px`,
            top: `${depth * BOX_HEIGHT}px`,
            width: `${Math.max(width - 1, 2)}px`,
            height: `${BOX_HEIGHT - 1}px`,
        });
    }

    /**
     * Zooms to a call and shows its code. The call at the top leads back to its caller.
     * @param {number} call
     * @returns {void}
     */
    enter(call) {
        const {calls} = this.store;
        this.zoom(call === this.top ? calls.caller[call] : call);
        if (this.top)
            this.store.show(calls.function[this.top]);
    }

    /**
     * @param {number} call
     * @returns {void}
     */
    zoom(call) {
        this.top = this.cursor = call;
        this.scroller.scrollTop = 0;
        hideTooltip();
        this.update();
    }

    /** @returns {HTMLElement[]} */
    crumbs() {
        const {calls, shortNames} = this.store;
        const [, ...path] = calls.path(this.top);
        /** @type {(label: string, call: number) => HTMLElement} */
        const crumb = (label, call) => button(label, () => {
            this.zoom(call);
            this.scroller.focus();
        }, {"aria-current": call === this.top});
        const hidden = path.slice(0, -CRUMBS);
        return [
            crumb("All", 0),
            ...hidden.slice(-1).map(call => crumb(`${hidden.length} more`, call)),
            ...path.slice(-CRUMBS).map(call => crumb(shortNames[calls.function[call]], call)),
        ];
    }

    /** @returns {void} */
    update() {
        const {store, scroller} = this;
        while (this.top && !store.tally.weight.total[this.top])
            this.top = store.calls.caller[this.top];
        this.boxes = layOutFlame(store, this.top, scroller.clientWidth);
        const depths = this.boxes.reduce((most, box) => Math.max(most, box.depth + 1), 0);
        byId("flame-extent").style.height = `${depths * BOX_HEIGHT}px`;
        scroller.dataset.empty = depths ? "" : whyEmpty(store);
        byId("crumbs").replaceChildren(...this.crumbs());
        if (depths)
            this.outline(this.boxes.find(box => box.call === this.cursor) || this.boxes[0]);
        this.paint();
    }

    /** @returns {void} */
    paint() {
        const {clientWidth, clientHeight, scrollTop} = this.scroller;
        const height = Math.min(clientHeight, byId("flame-extent").offsetHeight);
        const pen = fitCanvas(this.canvas, clientWidth, height);
        pen.translate(0, -scrollTop);
        paintFlame(this.store, pen, this.boxes.filter(({depth}) =>
            (depth + 1) * BOX_HEIGHT > scrollTop && depth * BOX_HEIGHT < scrollTop + height));
    }
}
