/* The four views of the stacks, of which one is shown. The others are not kept up to date. */
/* exported setUpTabs */

/** @type {{id: string, title: string, open: (store: Store) => {update: () => void}}[]} */
const VIEWS = [
    {id: "flame", title: "Flame graph", open: store => new Flame(store)},
    {id: "hotspots", title: "Hotspots", open: store => new Hotspots(store, byId("hotspots-grid"))},
    {id: "top-down", title: "Top-down",
        open: store => new Tree(store, byId("top-down-grid"), topDownBranches, "total")},
    {id: "bottom-up", title: "Bottom-up",
        open: store => new Tree(store, byId("bottom-up-grid"), bottomUpBranches, "self")},
];

/**
 * @param {Store} store
 * @returns {void}
 */
function setUpTabs(store) {
    const views = VIEWS.map(view => view.open(store));
    let shown = 0;
    const tabs = VIEWS.map(({id, title}, index) =>
        button(title, () => show(index), {"id": `${id}-tab`, "role": "tab", "aria-controls": id}));

    /**
     * @param {number} index
     * @returns {void}
     */
    function show(index) {
        shown = index;
        tabs.forEach((tab, other) => {
            tab.setAttribute("aria-selected", String(other === index));
            tab.tabIndex = other === index ? 0 : -1;
            byId(VIEWS[other].id).hidden = other !== index;
        });
        byId("work").dataset.view = VIEWS[index].id;
        views[index].update();
    }

    tabs.forEach((tab, index) => {
        /** @type {(target: number) => () => void} */
        const go = target => () => {
            show((target + tabs.length) % tabs.length);
            tabs[shown].focus();
        };
        handleKeys(tab,
            {ArrowLeft: go(index - 1), ArrowRight: go(index + 1), Home: go(0), End: go(-1)});
    });
    byId("tabs").append(...tabs);
    store.on(["selection", "search"], () => views[shown].update());
    show(0);
}
