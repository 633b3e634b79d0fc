/* Paints activity over time: the chart of all threads with its axis, and the strip of one lane. */
/* exported activity, paintChart, paintStrip, axisLabels */

const CHART_HEIGHT = 40;
const STRIP_HEIGHT = 16;
/** The least room for a label of the axis, in CSS pixels. */
const LABEL_ROOM = 80;

/**
 * @param {Profile} profile
 * @param {Iterable<number>} chosen cells
 * @returns {Float64Array} their weight in each slice, from the first
 */
function activity({cells, slices}, chosen) {
    const weights = new Float64Array(slices.end - slices.first);
    for (const cell of chosen)
        weights[cells.slice[cell] - slices.first] += cells.weight[cell];
    return weights;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Float64Array} weights by slice
 * @param {number} width
 * @param {number} height
 * @param {number} peak the weight that fills the height
 * @returns {void}
 */
function paintBars(pen, weights, width, height, peak) {
    const step = width / weights.length;
    pen.beginPath();
    weights.forEach((weight, slice) => {
        const bar = weight && clamp(height * weight / peak, 1, height);
        pen.rect(slice * step, height - bar, step, bar);
    });
    pen.fill();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Float64Array} all
 * @param {Float64Array} chosen the part of that in the selected lanes
 * @returns {void}
 */
function paintChart(canvas, all, chosen) {
    const width = canvas.clientWidth;
    const pen = fitCanvas(canvas, width, CHART_HEIGHT);
    const peak = Math.max(...all);
    pen.fillStyle = styleValue("box");
    paintBars(pen, all, width, CHART_HEIGHT, peak);
    pen.fillStyle = styleValue("chart");
    paintBars(pen, chosen, width, CHART_HEIGHT, peak);
}

/**
 * @param {Float64Array} weights
 * @param {number} width
 * @param {number} peak
 * @returns {HTMLCanvasElement}
 */
function paintStrip(weights, width, peak) {
    const canvas = make("canvas", {});
    const pen = fitCanvas(canvas, width, STRIP_HEIGHT);
    pen.fillStyle = styleValue("strip");
    paintBars(pen, weights, width, STRIP_HEIGHT, peak);
    return canvas;
}

/**
 * @param {number} begin nanoseconds
 * @param {number} end
 * @param {number} width
 * @returns {number[]} round times in between
 */
function axisLabels(begin, end, width) {
    const least = Math.max(1, (end - begin) * LABEL_ROOM / Math.max(width, LABEL_ROOM));
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].filter(factor => factor * power >= least)[0];
    const times = [];
    for (let time = Math.ceil(begin / step) * step; time + least / 2 < end; time += step)
        times.push(time);
    return times;
}
