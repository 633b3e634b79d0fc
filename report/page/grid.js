/* A table of any rows under a fixed line of titles, which sort it where a column can be sorted. */
/* exported Grid */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} look its classes in tables.css, which set its width
 * @property {(row: Row) => Node | string} cell
 * @property {(row: Row) => number | string} [rank] numbers sort downwards at first, texts upwards
 */

/**
 * @template Row
 * @typedef {object} GridOwner
 * @property {(row: Row) => void} activate
 * @property {(element: HTMLElement, row: Row, inSight: Row[]) => void} decorate
 * @property {() => void} [resort] is to call show() again
 */

/** @template Row */
class Grid {
    /**
     * @param {HTMLElement} element
     * @param {Column<Row>[]} columns
     * @param {GridOwner<Row>} owner
     */
    constructor(element, columns, owner) {
        this.element = element;
        this.columns = columns;
        this.owner = owner;
        /** @type {Row[]} */
        this.items = [];
        this.order = {column: columns[0], reversed: false};
        this.titles = columns.map(column => this.makeTitle(column));
        element.append(make("div", {class: "row titles", role: "row", "aria-rowindex": 1},
            ...this.titles));
        this.rows = new Rows(element, (index, first, end) => this.makeRow(index, first, end),
            index => owner.activate(this.items[index]));
    }

    /**
     * @param {Column<Row>} column
     * @returns {HTMLElement}
     */
    makeTitle(column) {
        const {resort} = this.owner;
        const title = !resort || !column.rank ? column.title : button(column.title, () => {
            this.order = {column, reversed: this.order.column === column && !this.order.reversed};
            resort();
            this.rows.moveTo(0);
        });
        return make("div", {class: column.look, role: "columnheader"}, title);
    }

    /**
     * @param {number} index
     * @param {number} first
     * @param {number} end
     * @returns {HTMLElement}
     */
    makeRow(index, first, end) {
        const item = this.items[index];
        const cells = this.columns.map(column =>
            make("div", {class: column.look, role: "gridcell"}, column.cell(item)));
        const row = make("div", {class: "row", role: "row", "aria-rowindex": index + 2}, ...cells);
        this.owner.decorate(row, item, this.items.slice(first, end));
        return row;
    }

    /**
     * @param {string} title of the column that sorts until the reader picks another
     * @returns {void}
     */
    sortBy(title) {
        this.order.column = this.columns.filter(column => column.title === title)[0];
    }

    /**
     * @template {Row} Item
     * @param {Item[]} items
     * @returns {Item[]} the same array, in the order that the titles show
     */
    sort(items) {
        const {column: {rank}, reversed} = this.order;
        return !rank ? items : items.sort((left, right) => {
            const [a, b] = [rank(left), rank(right)];
            const ascending = Number(a > b) - Number(a < b);
            return (typeof a === "string") === reversed ? -ascending : ascending;
        });
    }

    /**
     * @param {Row[]} items
     * @param {string} ifEmpty
     * @returns {void}
     */
    show(items, ifEmpty) {
        const {column, reversed} = this.order;
        this.items = items;
        this.element.setAttribute("aria-rowcount", String(items.length + 1));
        this.element.dataset.empty = items.length ? "" : ifEmpty;
        this.titles.forEach(title => title.removeAttribute("aria-sort"));
        if (column.rank && items.length) {
            const ascending = (typeof column.rank(items[0]) === "string") !== reversed;
            this.titles[this.columns.indexOf(column)]
                .setAttribute("aria-sort", ascending ? "ascending" : "descending");
        }
        this.rows.reset(items.length);
    }
}
