/* A scrolling list that keeps only the rows in sight in the document, so its length costs nothing.
 * It is one stop for the Tab key, with an active row that the arrow keys move. What a row holds is
 * its owner's business. */
/* exported Rows */

const ROW_HEIGHT = 26;

class Rows {
    /**
     * @param {HTMLElement} scroller with an id; anything in it already stays above the rows
     * @param {(index: number, first: number, end: number) => HTMLElement} makeRow is also told
     *     which rows are in sight
     * @param {(index: number) => void} activate on a click, Enter or Space
     */
    constructor(scroller, makeRow, activate) {
        this.scroller = scroller;
        this.makeRow = makeRow;
        this.count = 0;
        this.active = 0;
        this.body = make("div", {class: "rows", role: "presentation"});
        scroller.append(this.body);
        scroller.tabIndex = 0;
        scroller.style.setProperty("--row-height", `${ROW_HEIGHT}px`);
        scroller.addEventListener("scroll", () => this.draw());
        new ResizeObserver(() => this.draw()).observe(scroller);

        const activateActive = () => this.count && activate(this.active);
        this.body.addEventListener("click", event => {
            const top = this.body.getBoundingClientRect().top;
            this.moveTo(Math.floor((event.clientY - top) / ROW_HEIGHT));
            activateActive();
        });
        handleKeys(scroller, {
            "ArrowDown": () => this.moveTo(this.active + 1),
            "ArrowUp": () => this.moveTo(this.active - 1),
            "PageDown": () => this.moveTo(this.active + Math.floor(this.room() / ROW_HEIGHT)),
            "PageUp": () => this.moveTo(this.active - Math.floor(this.room() / ROW_HEIGHT)),
            "Home": () => this.moveTo(0),
            "End": () => this.moveTo(this.count - 1),
            "Enter": activateActive,
            " ": activateActive,
        });
    }

    /** @returns {number} the height in which rows can be seen */
    room() {
        return this.scroller.clientHeight - this.body.offsetTop;
    }

    /**
     * @param {number} count
     * @returns {void}
     */
    reset(count) {
        this.count = count;
        this.active = clamp(this.active, 0, count - 1);
        this.body.style.height = `${count * ROW_HEIGHT}px`;
        this.draw();
    }

    /**
     * @param {number} index
     * @returns {void}
     */
    moveTo(index) {
        this.active = clamp(index, 0, this.count - 1);
        const top = this.active * ROW_HEIGHT;
        const {scroller} = this;
        scroller.scrollTop = clamp(scroller.scrollTop, top + ROW_HEIGHT - this.room(), top);
        this.draw();
    }

    /**
     * @param {number} index
     * @returns {void}
     */
    centre(index) {
        this.scroller.scrollTop = (index - Math.floor(this.room() / ROW_HEIGHT / 2)) * ROW_HEIGHT;
        this.moveTo(index);
    }

    /** @returns {void} */
    draw() {
        const {scroller} = this;
        const first = Math.floor(scroller.scrollTop / ROW_HEIGHT);
        const end = Math.min(this.count, first + Math.ceil(this.room() / ROW_HEIGHT) + 1);
        const rows = [];
        scroller.removeAttribute("aria-activedescendant");
        for (let index = first; index < end; index++) {
            const row = this.makeRow(index, first, end);
            row.id = `${scroller.id}-${index}`;
            row.style.top = `${index * ROW_HEIGHT}px`;
            if (index === this.active) {
                row.classList.add("active");
                scroller.setAttribute("aria-activedescendant", row.id);
            }
            rows.push(row);
        }
        this.body.replaceChildren(...rows);
    }
}
