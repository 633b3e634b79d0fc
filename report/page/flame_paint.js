/* Lays the flame graph out and paints it, callers above their callees. Only boxes that are wide
 * enough to see are laid out, and only those in sight are painted. flame.js takes the input. */
/* exported layOutFlame, paintFlame, flameLegend, BOX_HEIGHT */

/** @typedef {{call: number, depth: number, left: number, width: number}} Box in CSS pixels */

const BOX_HEIGHT = 20;
const NARROWEST_BOX = 0.5;
const NARROWEST_LABEL = 28;
/** A change gets the full colour only if it is at least this share of the selection. */
const FULL_COLOUR_SHARE = 0.1;

const CHANGES = [["shrank", "Less than the baseline"], ["grew", "More"]];

/**
 * @param {Store} store
 * @param {number} top the call that fills the width
 * @param {number} width
 * @returns {Box[]} in the order of their calls
 */
function layOutFlame({calls, tally: {weight: {total}}}, top, width) {
    const boxes = [];
    const pending = total[top] ? [{call: top, depth: 0, left: 0, width}] : [];
    for (let box = pending.pop(); box; box = pending.pop()) {
        boxes.push(box);
        let {left} = box;
        for (const call of calls.callees(box.call)) {
            const share = total[call] / total[top] * width;
            if (share >= NARROWEST_BOX)
                pending.push({call, depth: box.depth + 1, left, width: share});
            left += share;
        }
    }
    return boxes.sort((a, b) => a.call - b.call);
}

/**
 * @param {Profile} profile
 * @returns {HTMLElement[]}
 */
function flameLegend({comparison, functions}) {
    const entries = comparison ? CHANGES : KINDS.filter(([kind]) => functions.kind.includes(kind));
    return entries.map(([kind, title]) => make("span", {class: `kind ${kind}`}, title));
}

/**
 * @param {Store} store
 * @returns {(call: number) => [string, string, number]} the names of two colours, and how much of
 *     the second goes into a call's
 */
function flameColours({profile, calls, matches, tally: {weight, baseline, all}}) {
    if (matches)
        return call => ["box", "match", matches[calls.function[call]] ? 1 : 0];
    if (baseline) {
        const changes = weight.total.map((total, call) => total - baseline.total[call]);
        const largest = changes.reduce((most, change) => Math.max(most, Math.abs(change)),
            FULL_COLOUR_SHARE * all);
        return call => ["box", changes[call] > 0 ? "grew" : "shrank",
            (Math.abs(changes[call]) / largest) ** 0.7];
    }
    // Neighbours differ in shade, and a function looks the same everywhere.
    return call => {
        const kind = profile.functions.kind[calls.function[call]];
        return call ? [kind, `${kind}-shade`, calls.function[call] * 0.618 % 1] : ["box", "box", 0];
    };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} name
 * @param {string} short the same without template arguments
 * @param {number} room
 * @returns {string}
 */
function fitLabel(pen, name, short, room) {
    /** @type {(text: string) => boolean} */
    const fits = text => text.length < room && pen.measureText(text).width <= room;
    const unqualified = short.replace(/^.*::(?=.)/, "");
    const whole = [name, short, unqualified].find(fits);
    if (whole !== undefined)
        return whole;
    let length = Math.floor(unqualified.length * room / pen.measureText(unqualified).width);
    while (length > 0 && !fits(`${unqualified.slice(0, length)}…`))
        length--;
    return length > 1 ? `${unqualified.slice(0, length)}…` : "";
}

/**
 * @param {Store} store
 * @param {CanvasRenderingContext2D} pen with the top of the graph at 0
 * @param {Box[]} boxes
 * @returns {void}
 */
function paintFlame(store, pen, boxes) {
    const colourOf = flameColours(store);
    const names = ["box", "box-text", "match", "grew", "shrank",
        ...KINDS.flatMap(([kind]) => [kind, `${kind}-shade`])];
    const colours = Object.fromEntries(names.map(name => [name, styleValue(name)]));
    pen.font = `12px ${styleValue("sans")}`;
    // Any spacing turns ligatures off, as page.css does for other text.
    Object.assign(pen, {letterSpacing: "0.05px"});
    pen.textBaseline = "middle";
    for (const {call, depth, left, width} of boxes) {
        const top = depth * BOX_HEIGHT;
        const [ground, colour, strength] = colourOf(call);
        /** @type {(name: string, alpha: number) => void} */
        const fill = (name, alpha) => {
            pen.globalAlpha = alpha;
            pen.fillStyle = colours[name];
            pen.fillRect(left, top, width > 2 ? width - 1 : width, BOX_HEIGHT - 1);
        };
        fill(ground, 1);
        fill(colour, strength);
        if (width < NARROWEST_LABEL)
            continue;
        const index = store.calls.function[call];
        const {profile: {functions}, shortNames} = store;
        const label = !call ? "All samples"
            : fitLabel(pen, functions.name[index], shortNames[index], width - 9);
        pen.globalAlpha = 1;
        pen.fillStyle = colours["box-text"];
        pen.fillText(label, left + 5, top + BOX_HEIGHT / 2);
    }
}
