/* Says what is selected, and gives the prof-report command that selects the same. */
/* exported setUpCommand */

/**
 * @param {Store} store
 * @returns {number[]} the selected time, within that which the page was made of
 */
function selectedTimes({profile: {slices, command}, selection}) {
    return [
        Math.max(selection.from * slices.width, command.begin || 0),
        Math.min(selection.to * slices.width, command.end || Infinity),
    ];
}

/**
 * @param {Store} store
 * @returns {string}
 */
function commandText(store) {
    const {profile: {command}, lanes, selection} = store;
    const kept = command.filters.filter(({admits}) =>
        !selection.lanes.size || admits !== lanes.key);
    const picked = [...selection.lanes].map(lane => lanes.all[lane]);
    const words = [command.start, ...[...kept, ...picked].map(({filter}) => filter)];
    const times = store.narrowsTime() ? selectedTimes(store) : [command.begin, command.end];
    if (times[0] !== undefined) {
        const [begin, end] = times.map(time => (time === undefined ? "" : secondsText(time)));
        words.push(`--time-filter ${begin}:${end}`);
    }
    return words.join(" ");
}

/**
 * @param {Store} store
 * @returns {(Node | string)[]}
 */
function selectionText(store) {
    const {profile, lanes, selection, tally} = store;
    const parts = [];
    if (store.narrowsTime())
        parts.push(`${selectedTimes(store).map(secondsText).join(" to ")} s`);
    if (selection.lanes.size)
        parts.push(plural(selection.lanes.size, lanes.noun));
    const sums = [amountText(profile, tally.all) + (profile.comparison ? " a run" : "")];
    if (tally.baseline) {
        const {amount, percent} = changeText(profile, tally.all, tally.baseline.total[0]);
        sums.push(`change ${amount} (${percent})`);
    } else {
        sums.push(plural(tally.samples.total[0], "sample"));
    }
    const hint = parts.length ? "" : " · drag over the chart or pick lanes to narrow it";
    return [
        make("b", {}, parts.join(", ") || "Everything"),
        ` · ${sums.join(" · ")}`,
        make("span", {class: "quiet"}, hint),
    ];
}

/**
 * @param {Store} store
 * @returns {void}
 */
function setUpCommand(store) {
    const update = () => {
        byId("selected").replaceChildren(...selectionText(store));
        byId("command").textContent = byId("command").title = commandText(store);
        byId("clear").hidden = !store.narrows();
        byId("copy").textContent = "Copy";
    };
    byId("clear").addEventListener("click", () => {
        byId("lanes").focus();
        store.select(store.everything());
    });
    byId("copy").addEventListener("click", async () => {
        try {
            await navigator.clipboard.writeText(commandText(store));
            byId("copy").textContent = "Copied";
        } catch {
            /** @type {Selection} */ (getSelection()).selectAllChildren(byId("command"));
            byId("copy").textContent = "Press Ctrl+C";
        }
    });
    store.on(["selection"], update);
    update();
}
