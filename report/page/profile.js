/* What prof-report put into the page, and how it is unpacked. Long tables are columns of equal
 * length. Times and timed weights are nanoseconds, and a text that is absent is empty. */
/* exported loadProfile */

/**
 * @typedef {object} Profile
 * @property {string} title
 * @property {({title: string, text: string, alarming: boolean} | null)[]} remarks null is a gap
 * @property {{code: string, message: string}[]} warnings
 * @property {{start: string, timeFilter: string, begin: number, end: number | null}} command
 *     without a format, and apart from it the --time-filter that it had
 * @property {boolean} timed else the weights are counts
 * @property {number} results
 * @property {{runs: number, baselineRuns: number} | null} comparison
 * @property {Functions} functions
 * @property {string[]} files
 * @property {{function: number[], file: number[], line: number[], address: string[]}} frames
 * @property {{caller: number[], frame: number[]}} nodes 0 is the root, and callers come first
 * @property {Record<LaneKey, {text: string, pattern: string}>[]} threads
 * @property {Cells} cells
 * @property {{first: number, end: number, width: number}} slices slice N begins at N × width
 * @property {{time: number, text: string}[]} marks
 * @property {{begin: number, end: number}[]} pauses
 * @property {Listing[]} listings
 *
 * @typedef {object} Functions
 * @property {string[]} name
 * @property {string[]} full
 * @property {string[]} module
 * @property {string[]} kind one of KINDS
 * @property {boolean[]} significant
 *
 * @typedef {object} Cells the samples that share a leaf, a thread and a slice
 * @property {number[]} node
 * @property {number[]} thread
 * @property {number[]} slice
 * @property {number[]} samples
 * @property {number[]} weight summed over the runs
 * @property {number[]} baseline the same
 *
 * @typedef {object} Listing
 * @property {number} function
 * @property {{file: number, line: number, text: string}[]} lines
 * @property {string} sourceProblem why there is no text, or why it is not to be trusted
 * @property {Instruction[]} instructions
 * @property {string} codeProblem
 *
 * @typedef {object} Instruction
 * @property {string} address
 * @property {number} size
 * @property {string} block
 * @property {number} file
 * @property {number} line
 * @property {string} text
 */

/** @returns {Promise<Profile>} */
async function loadProfile() {
    const packed = atob(byId("profile").textContent || "");
    const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
    // Debian 12's TypeScript does not know this class.
    const Inflater = Reflect.get(window, "DecompressionStream");
    const stream = /** @type {ReadableStream} */ (new Response(bytes).body);
    return new Response(stream.pipeThrough(new Inflater("deflate"))).json();
}
