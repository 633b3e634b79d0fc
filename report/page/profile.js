/* What prof-report put into the page, and how it is unpacked. Long tables are columns of equal
 * length. Times and timed weights are nanoseconds, and a text that is absent is empty. */
/* exported loadProfile, KINDS */

/**
 * @typedef {object} Profile
 * @property {string} target empty if the results differ in it
 * @property {(Remark | null)[]} remarks null is a gap
 * @property {{code: string, message: string}[]} warnings
 * @property {Command} command that made the page, without its format and output
 * @property {boolean} timed else the weights are counts
 * @property {number} results
 * @property {{runs: number, baselineRuns: number, significant: number[]}} [comparison] with the
 *     functions whose self time changed beyond noise
 * @property {Functions} functions
 * @property {string[]} texts files and builds go by their position here
 * @property {Frames} frames
 * @property {{caller: number[], frame: number[]}} nodes 0 is the root, and callers come first
 * @property {Record<LaneKey, {text: string, filter: string}>[]} threads
 * @property {Cells} cells
 * @property {{first: number, end: number, width: number}} slices slice N begins at N × width
 * @property {{kind: "mark" | "pause" | "loss", begin: number, end: number, text: string}[]}
 *     happenings
 * @property {Listing[]} listings
 *
 * @typedef {object} Remark
 * @property {string} title
 * @property {string} text
 * @property {boolean} alarming
 * @property {number} [bar] from 0 to 1, in a line of the histogram of concurrency
 *
 * @typedef {"tid" | "thread" | "pid" | "process" | "host"} LaneKey
 *
 * @typedef {object} Functions
 * @property {string[]} name
 * @property {string[]} full
 * @property {string[]} module
 * @property {string[]} kind one of KINDS
 *
 * @typedef {object} Frames
 * @property {number[]} function
 * @property {number[]} build
 * @property {number[]} file
 * @property {number[]} line
 * @property {string[]} address of its instruction, wherever that is listed
 *
 * @typedef {object} Command
 * @property {string} start
 * @property {{filter: string, admits?: string}[]} filters those that admit one key's values add up
 * @property {number} [begin] of its --time-filter
 * @property {number} [end]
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
 * @property {number} build its lines and addresses hold for no other
 * @property {{file: number, line: number, text: string}[]} lines
 * @property {string} sourceProblem why there is no text, or why it is not to be trusted
 * @property {Instruction[]} instructions
 * @property {string} codeProblem
 *
 * @typedef {object} Instruction
 * @property {string} address
 * @property {boolean} startsBlock
 * @property {number} file
 * @property {number} line
 * @property {string} text
 */

/** Each kind of module has a colour of its name in theme.css, and a shade of that. */
const KINDS = [
    ["user", "Own code"],
    ["system", "System libraries"],
    ["kernel", "Kernel"],
    ["jit", "JIT code"],
    ["unknown", "Unknown"],
];

/** @returns {Promise<Profile>} */
async function loadProfile() {
    const packed = atob(byId("profile").textContent || "");
    const bytes = new Uint8Array(packed.length).map((_, index) => packed.charCodeAt(index));
    // Debian 12's TypeScript does not know this class.
    const Inflater = Reflect.get(window, "DecompressionStream");
    const stream = /** @type {ReadableStream} */ (new Response(bytes).body);
    /** @type {Profile} */
    const profile = await new Response(stream.pipeThrough(new Inflater("deflate"))).json();
    profile.nodes.caller = profile.nodes.caller.map((distance, node) => node - distance);
    profile.functions.full = profile.functions.full.map((full, index) =>
        full || profile.functions.name[index]);
    return profile;
}
