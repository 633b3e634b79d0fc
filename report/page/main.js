/* Unpacks the profile and sets the views up. It is the last part of the script. */

/** @returns {Promise<void>} */
async function main() {
    byId("notice").textContent = "Unpacking the profile…";
    const store = new Store(await loadProfile());
    byId("notice").hidden = true;
    byId("page").hidden = false;
    setUpTheme(() => store.announce("look"));
    showSummary(store.profile);
    if (!store.profile.cells.node.length) {
        byId("timeline").hidden = byId("work").hidden = true;
        byId("page").append(make("p", {id: "empty", class: "quiet"}, "No samples to show."));
        return;
    }
    setUpTabs(store);
    setUpSearch(store);
    setUpCommand(store);
    new Timeline(store).update();
    new Code(store).showHottest();
    addEventListener("resize", () => store.announce("look"));
}

main().catch(error => {
    byId("notice").hidden = false;
    byId("notice").textContent = `This profile cannot be shown (${error.message}); the file may ` +
        "be damaged, or the browser older than 2023.";
});
