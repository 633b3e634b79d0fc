/* The columns that the hotspots and both trees share. */
/* exported measureColumns, measureFacts, nameColumns, whyEmpty */

/**
 * @param {number} part
 * @param {number} whole
 * @returns {HTMLElement}
 */
function shareBar(part, whole) {
    const bar = make("span", {class: part ? "share" : "share quiet"}, percentText(part, whole));
    bar.style.setProperty("--share", String(whole && part / whole));
    return bar;
}

/**
 * @param {Store} store
 * @returns {Column<Measures>[]}
 */
function plainColumns(store) {
    /** @type {(title: string, side: "self" | "total") => Column<Measures>[]} */
    const pair = (title, side) => [
        {title, look: "number", rank: row => row[side],
            cell: row => make("span", {class: row[side] ? "" : "quiet"},
                amountText(store.profile, row[side]))},
        {title: `${title} %`, look: `number bar ${side}`, rank: row => row[side],
            cell: row => shareBar(row[side], store.tally.all)},
    ];
    return [
        ...pair("Self", "self"),
        ...pair("Total", "total"),
        {title: "Samples", look: "number quiet samples", rank: row => row.samples,
            cell: row => countText(row.samples)},
    ];
}

/**
 * @param {Store} store
 * @param {"self" | "total"} side
 * @returns {Column<Measures>[]}
 */
function changeColumns({profile}, side) {
    /** @type {(row: Measures) => number} */
    const before = row => (side === "self" ? row.baselineSelf : row.baselineTotal);
    /** @type {(row: Measures, part: "amount" | "percent") => HTMLElement} */
    const change = (row, part) => {
        const text = changeText(profile, row[side], before(row));
        return make("span", {class: text.look}, text[part]);
    };
    return [
        {title: "Baseline", look: "number quiet optional", rank: before,
            cell: row => amountText(profile, before(row))},
        {title: side === "self" ? "Self" : "Total", look: "number", rank: row => row[side],
            cell: row => amountText(profile, row[side])},
        {title: "Change", look: "number wide", rank: row => Math.abs(row[side] - before(row)),
            cell: row => change(row, "amount")},
        {title: "Change %", look: "number wide bar", cell: row => change(row, "percent"),
            rank: row => (row[side] - before(row)) / before(row) || 0},
    ];
}

/**
 * @param {Store} store
 * @param {"self" | "total"} side that a comparison is about
 * @returns {Column<Measures>[]}
 */
function measureColumns(store, side) {
    return store.profile.comparison ? changeColumns(store, side) : plainColumns(store);
}

/**
 * @param {Store} store
 * @returns {Column<Measures>[]}
 */
function nameColumns(store) {
    const {name, full, module, kind} = store.profile.functions;
    /** @type {(row: Measures) => HTMLElement} */
    const nameCell = ({function: index}) => {
        const found = store.matches && store.matches[index];
        return make(found ? "mark" : "span", {class: `kind ${kind[index]}`, title: full[index]},
            brief(name[index]));
    };
    return [
        {title: "Function", look: "name", rank: row => name[row.function], cell: nameCell},
        {title: "Module", look: "module quiet optional", rank: row => module[row.function],
            cell: row => module[row.function]},
    ];
}

/**
 * @param {Store} store
 * @returns {string} for a view without rows
 */
function whyEmpty(store) {
    return store.matches && store.tally.all ? "No function matches the search."
        : "No samples in this selection.";
}

/**
 * @param {Store} store
 * @param {Measures} row
 * @returns {string[][]} the same measures as labels and values, for use outside a table
 */
function measureFacts({profile, tally}, row) {
    /** @type {(now: number, before: number) => string} */
    const text = (now, before) => {
        const plain = `${amountText(profile, now)} · ${percentText(now, tally.all)}`;
        const {amount, percent} = changeText(profile, now, before);
        return profile.comparison ? `${plain} · change ${amount} (${percent})` : plain;
    };
    return [
        ["Self", text(row.self, row.baselineSelf)],
        ["Total", text(row.total, row.baselineTotal)],
    ];
}
