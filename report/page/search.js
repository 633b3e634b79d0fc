/* The search box, and the share of the selection that it finds. */
/* exported setUpSearch */

/**
 * @param {string} text part of a name in either case, or a regular expression between slashes
 * @returns {((name: string) => boolean) | null}
 * @throws {SyntaxError} for a faulty expression
 */
function searchTest(text) {
    if (/^\/.+\/$/.test(text)) {
        const expression = new RegExp(text.slice(1, -1));
        return name => expression.test(name);
    }
    const part = text.toLowerCase();
    return part ? name => name.toLowerCase().includes(part) : null;
}

/**
 * @param {Store} store
 * @returns {string}
 */
function matchedShare(store) {
    const {profile, calls, tally, matches} = store;
    if (!matches)
        return "";
    const members = [...calls.function.keys()].filter(call => matches[calls.function[call]]);
    const weight = calls.totalOnce(members, tally.weight.total);
    return `${plural(store.functionRows().length, "function")} · ${amountText(profile, weight)}` +
        ` · ${percentText(weight, tally.all)}`;
}

/**
 * @param {Store} store
 * @returns {void}
 */
function setUpSearch(store) {
    const box = /** @type {HTMLInputElement} */ (byId("search"));
    store.on(["search", "selection"], () => (byId("matched").textContent = matchedShare(store)));
    box.addEventListener("input", () => {
        let test;
        try {
            test = searchTest(box.value);
        } catch {
            byId("matched").textContent = "Not a regular expression";
            return;
        }
        store.search(test);
    });
    addEventListener("keydown", event => {
        if (event.key === "/" && event.target !== box && !event.ctrlKey && !event.metaKey) {
            event.preventDefault();
            box.focus();
            box.select();
        }
    });
}
