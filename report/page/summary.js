/* The title, the summary's lines and the warnings, as prof-report worded them. */
/* exported showSummary */

/** So many warnings are shown at first; more are folded away. */
const OPEN_WARNINGS = 2;

/**
 * @param {Profile} profile
 * @returns {void}
 */
function showSummary({target, results, remarks, warnings}) {
    const title = target || plural(results, "result");
    document.title = `${title} · profile`;
    byId("title").textContent = byId("title").title = title;
    const groups = [make("dl", {})];
    for (const remark of remarks.filter(line => !line || line.text !== title)) {
        if (remark) {
            groups[groups.length - 1].append(make("dt", {}, remark.title),
                make("dd", {class: remark.alarming ? "alarming" : ""}, remark.text));
        } else {
            groups.push(make("dl", {}));
        }
    }
    byId("remarks").append(...groups.filter(group => group.firstChild));

    const box = byId("warnings");
    const [heading, list] = box.children;
    box.hidden = !warnings.length;
    box.toggleAttribute("open", warnings.length <= OPEN_WARNINGS);
    heading.textContent = plural(warnings.length, "warning");
    for (const {code, message} of warnings)
        list.append(make("li", {}, make("code", {}, code), message));
}
