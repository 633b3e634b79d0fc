/* Light or dark: the system's preference, until the reader uses the switch. */
/* exported setUpTheme */

/**
 * @param {() => void} changed
 * @returns {void}
 */
function setUpTheme(changed) {
    const preference = matchMedia("(prefers-color-scheme: dark)");
    const root = document.documentElement;
    /** @type {(dark: boolean) => void} */
    const apply = dark => {
        root.dataset.theme = dark ? "dark" : "light";
        byId("theme").setAttribute("aria-checked", String(dark));
        changed();
    };
    preference.addEventListener("change", () => apply(preference.matches));
    byId("theme").addEventListener("click", () => apply(root.dataset.theme !== "dark"));
    apply(preference.matches);
}
