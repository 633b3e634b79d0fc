/* A table whose rows open and close. What the reader opened stays open when the selection or the
 * order changes. branches.js says what the rows are. */
/* exported Tree */

/**
 * @typedef {object} Fold what the reader did to a row and to those below it
 * @property {boolean} [open]
 * @property {Map<number, Fold>} below by function
 *
 * @typedef {Branch & {depth: number, fold: Fold, open: boolean}} TreeRow
 */

class Tree {
    /**
     * @param {Store} store
     * @param {HTMLElement} element
     * @param {(store: Store) => Branch[]} roots
     * @param {"self" | "total"} side that it is sorted by at first
     */
    constructor(store, element, roots, side) {
        this.store = store;
        this.roots = roots;
        /** @type {Fold} */
        this.fold = {below: new Map()};
        const [name, module] = nameColumns(store);
        /** @type {Column<TreeRow>[]} */
        const columns = [
            ...measureColumns(store, side),
            {...name, cell: row => this.nameCell(row, name.cell(row))},
            module,
        ];
        /** @type {Grid<TreeRow>} */
        this.grid = new Grid(element, columns, {
            activate: row => store.show(row.function),
            decorate: (line, row, inSight) => this.decorate(line, row, inSight),
            resort: () => this.update(),
        });
        this.grid.sortBy(side === "self" ? "Self" : "Total");
        this.listen(element);
        store.on(["function"], () => this.grid.rows.draw());
    }

    /**
     * @param {HTMLElement} element
     * @returns {void}
     */
    listen(element) {
        const {rows} = this.grid;
        /** @type {(action: (row: TreeRow) => void) => () => void} */
        const onActive = action => () => rows.count && action(this.grid.items[rows.active]);
        handleKeys(element, {
            "ArrowRight": onActive(row =>
                (row.open ? rows.moveTo(rows.active + 1) : this.toggle(row))),
            "ArrowLeft": onActive(row => (row.open ? this.toggle(row) : this.moveToParent(row))),
            "*": onActive(() => this.openFirstPath()),
        });
        rows.body.addEventListener("click", event => {
            if (event.detail === 2)
                this.toggle(this.grid.items[rows.active]);
        });
    }

    /**
     * @param {TreeRow} row
     * @param {Node | string} name
     * @returns {HTMLElement}
     */
    nameCell(row, name) {
        const twisty = make("span", {class: "twisty", "aria-hidden": true});
        twisty.addEventListener("click", event => {
            event.stopPropagation();
            this.grid.rows.active = this.grid.items.indexOf(row);
            this.toggle(row);
        });
        return make("span", {class: "branch"}, twisty, name);
    }

    /**
     * Rows are indented from the shallowest in sight, so that deep stacks keep their names in view.
     * @param {HTMLElement} line
     * @param {TreeRow} row
     * @param {TreeRow[]} inSight
     * @returns {void}
     */
    decorate(line, row, inSight) {
        const depths = inSight.map(other => other.depth);
        const shallowest = Math.min(...depths);
        line.style.setProperty("--depth", String(row.depth - shallowest));
        line.style.setProperty("--depths", String(Math.max(...depths) - shallowest + 1));
        line.setAttribute("aria-level", String(row.depth + 1));
        line.setAttribute("aria-selected", String(row.function === this.store.function));
        if (row.forks)
            line.setAttribute("aria-expanded", String(row.open));
    }

    /**
     * @param {Branch[]} branches siblings
     * @param {Fold} above their parent's
     * @param {number} depth
     * @returns {TreeRow[]} they and all that is open below them, in the order shown
     */
    unfold(branches, above, depth) {
        /** @type {TreeRow[]} */
        const pending = [];
        /** @type {(siblings: Branch[], parent: Fold, level: number) => void} */
        const queue = (siblings, parent, level) => {
            const rows = siblings.sort((a, b) => b.total - a.total).map(branch => {
                /** @type {Fold} */
                const fold = parent.below.get(branch.function) || {below: new Map()};
                parent.below.set(branch.function, fold);
                const open = fold.open === undefined ? branch.startsOpen : fold.open;
                return {...branch, depth: level, fold, open: open && branch.forks};
            });
            this.grid.sort(rows).reverse().forEach(row => pending.push(row));
        };
        const shown = [];
        queue(branches, above, depth);
        for (let row = pending.pop(); row; row = pending.pop()) {
            shown.push(row);
            if (row.open)
                queue(row.grow(), row.fold, row.depth + 1);
        }
        return shown;
    }

    /**
     * @param {TreeRow} row
     * @returns {void}
     */
    toggle(row) {
        if (!row.forks)
            return;
        const {items} = this.grid;
        const start = items.indexOf(row) + 1;
        let end = start;
        while (end < items.length && items[end].depth > row.depth)
            end++;
        row.open = row.fold.open = !row.open;
        const below = row.open ? this.unfold(row.grow(), row.fold, row.depth + 1) : [];
        this.grid.show(items.slice(0, start).concat(below, items.slice(end)), "");
    }

    /** @returns {void} */
    openFirstPath() {
        for (let index = this.grid.rows.active; this.grid.items[index].forks; index++) {
            if (!this.grid.items[index].open)
                this.toggle(this.grid.items[index]);
        }
    }

    /**
     * @param {TreeRow} row the active one
     * @returns {void}
     */
    moveToParent(row) {
        let index = this.grid.rows.active;
        while (row.depth && this.grid.items[index].depth >= row.depth)
            index--;
        this.grid.rows.moveTo(index);
    }

    /** @returns {void} */
    update() {
        this.grid.show(this.unfold(this.roots(this.store), this.fold, 0), whyEmpty(this.store));
    }
}
