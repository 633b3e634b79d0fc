/* The table with a row for each function. */
/* exported Hotspots */

class Hotspots {
    /**
     * @param {Store} store
     * @param {HTMLElement} element
     */
    constructor(store, element) {
        const {comparison} = store.profile;
        this.store = store;
        const verdict = comparison ? [Hotspots.verdictColumn(store)] : [];
        const columns = [...measureColumns(store, "self"), ...verdict, ...nameColumns(store)];
        /** @type {Grid<Measures>} */
        this.grid = new Grid(element, columns, {
            activate: row => store.show(row.function),
            decorate: (line, row) =>
                line.setAttribute("aria-selected", String(row.function === store.function)),
            resort: () => this.update(),
        });
        this.grid.sortBy(comparison ? "Change" : "Self");
        store.on(["function"], () => this.grid.rows.draw());
    }

    /**
     * Noise was judged for whole runs, so a part of them gets no verdict.
     * @param {Store} store
     * @returns {Column<Measures>}
     */
    static verdictColumn(store) {
        const {comparison} = store.profile;
        const significant = new Set(comparison && comparison.significant);
        /** @type {(row: Measures) => string} */
        const verdict = row => {
            if (store.narrows())
                return "–";
            return significant.has(row.function) ? "yes" : "no";
        };
        return {
            title: "Significant",
            look: "verdict",
            rank: row => Number(verdict(row) === "yes"),
            cell: row => make("span", {class: verdict(row) === "yes" ? "badge" : "quiet"},
                verdict(row)),
        };
    }

    /** @returns {void} */
    update() {
        const rows = this.store.functionRows().sort((a, b) => b.self - a.self || b.total - a.total);
        this.grid.show(this.grid.sort(rows), whyEmpty(this.store));
    }
}
