/* The one box that explains what the pointer or the keyboard is on. */
/* exported showTooltip, hideTooltip */

/**
 * @param {number} x in the window
 * @param {number} y
 * @param {string} title
 * @param {string[][]} facts each a label and a value
 * @returns {void}
 */
function showTooltip(x, y, title, facts) {
    const tooltip = byId("tooltip");
    tooltip.replaceChildren(make("strong", {}, title), make("dl", {}, ...factList(facts)));
    tooltip.hidden = false;
    const {offsetWidth: width, offsetHeight: height} = tooltip;
    const gap = 14;
    const left = clamp(x + gap, 0, document.documentElement.clientWidth - width - gap);
    const top = y + gap + height < innerHeight ? y + gap : y - gap - height;
    tooltip.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
}

/** @returns {void} */
function hideTooltip() {
    byId("tooltip").hidden = true;
}
