/* Finding and making elements. Text only ever enters the page as text nodes and attribute values,
 * so no name is read as markup. */
/* exported byId, make, button, factList, fitCanvas, styleValue, clamp, handleKeys */

/**
 * @param {string} id of an element that page.html has
 * @returns {HTMLElement}
 */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} attributes
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, attributes, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, String(value));
    element.append(...children);
    return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Record<string, string | number | boolean>} attributes
 * @returns {HTMLButtonElement}
 */
function button(label, action, attributes = {}) {
    const element = make("button", {type: "button", ...attributes}, label);
    element.addEventListener("click", action);
    return element;
}

/**
 * @param {string[][]} facts each a label and a value
 * @returns {HTMLElement[]} what a <dl> of them holds
 */
function factList(facts) {
    return facts.flatMap(([label, value]) => [make("dt", {}, label), make("dd", {}, value)]);
}

/**
 * Clears a canvas and gives it the screen's resolution.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 * @returns {CanvasRenderingContext2D} that draws in CSS pixels
 */
function fitCanvas(canvas, width, height) {
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.height = `${height}px`;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    return pen;
}

/**
 * @param {string} name of a custom property in theme.css, without its dashes
 * @returns {string}
 */
function styleValue(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * @param {number} value
 * @param {number} low it wins if it is above `high`
 * @param {number} high
 * @returns {number}
 */
function clamp(value, low, high) {
    return Math.max(low, Math.min(high, value));
}

/**
 * Gives keys their actions while the element itself has the focus.
 * @param {HTMLElement} element
 * @param {Record<string, () => void>} actions by KeyboardEvent.key
 * @returns {void}
 */
function handleKeys(element, actions) {
    element.addEventListener("keydown", event => {
        const modified = event.ctrlKey || event.metaKey || event.altKey;
        if (event.target !== element || modified || !(event.key in actions))
            return;
        event.preventDefault();
        actions[event.key]();
    });
}
