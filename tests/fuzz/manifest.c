/* What is read of a manifest can be written, and is then read the same again. */
#include "format/manifest/manifest.h"
#include "tests/fuzz/targets.h"

static void rewrite(const struct manifest *manifest, struct buffer *text, struct manifest *again) {
    must(manifest_encode(manifest, text));
    must(manifest_parse(buffer_bytes(text), again));
    must(again->damaged ? error_new("a new manifest fails its checksum") : NULL);
}

void fuzz_manifest(struct bytes input) {
    SCOPED(manifest) struct manifest manifest = {0};
    SCOPED(error) struct error *refusal = manifest_parse(input, &manifest);
    if (refusal)
        return;
    SCOPED(buffer) struct buffer target = {0};
    manifest_describe_target(&manifest, &target);
    SCOPED(manifest) struct manifest second = {0};
    SCOPED(manifest) struct manifest third = {0};
    SCOPED(buffer) struct buffer second_text = {0};
    SCOPED(buffer) struct buffer third_text = {0};
    rewrite(&manifest, &second_text, &second);
    rewrite(&second, &third_text, &third);
    /* Two labels can become one, since bytes that are no UTF-8 are spelt out. */
    if (second.labels.count == manifest.labels.count &&
        !bytes_equal(buffer_bytes(&second_text), buffer_bytes(&third_text)))
        must(error_new("a manifest changed on its way"));
}
