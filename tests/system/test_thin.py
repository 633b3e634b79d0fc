"""An empty or thin result names its cause and what to try, in each of the three programs."""
import pytest


@pytest.mark.parametrize("command, status, cause, cure", [
    (["true"], 0, "ran for only", "give it more work"),
    (["sleep", "0.5"], 0, "slept or waited", "under load"),
    (["sh", "-c", "no-such-program"], 127, "exited with status 127", "without the profiler"),
    (["sh", "-c", "kill -KILL $$"], 137, "killed by signal 9", "without the profiler"),
], ids=["short", "asleep", "not-found", "killed"])
def test_an_empty_result_names_its_cause(either_prof, command, status, cause, cure):
    # At this rate no sample falls due.
    collected = either_prof.collect("-r", "r", "-F", 10, "--", *command, status=status)
    finalized = either_prof.finalize("r")
    reported = either_prof.report("r")
    for done in (collected, finalized, reported):
        [line] = [line for line in done.stderr.splitlines() if "[no-samples]" in line]
        assert cause in line and cure in line
    assert reported.stdout == ""
    assert either_prof.rows() == [] and either_prof.json()["rows"] == []
    assert either_prof.summary()["samples"] == 0


def test_few_samples_are_reported_with_a_caution(prof, subjects):
    prof.profile("-F", 50, "--", subjects.build("stacks.c"), "plain", 0.4)
    assert prof.rows()[0]["function"] == "spin"
    assert "raise the rate with -F" in prof.warnings()["few-samples"]


def test_enough_samples_need_no_caution(prof, subjects):
    prof.profile("--", subjects.build("stacks.c"), "plain", 0.3)
    assert not {"few-samples", "no-samples", "lost-samples"} & set(prof.warnings())


def test_time_in_threads_too_short_to_sample_is_counted(either_prof, subjects):
    either_prof.profile("-F", 20, "--", subjects.build("short_threads.c"))
    assert either_prof.summary()["unsampled_seconds"] > 0.15
    assert "ended before their first sample" in either_prof.warnings()["unsampled-time"]


def test_time_in_the_kernel_is_sampled_or_counted(either_prof):
    either_prof.profile("-d", 0.6, "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M")
    summary = either_prof.summary()
    if either_prof.manifest()["sampling"]["kernel"]:
        assert either_prof.rows()[0]["module"] == "[kernel]"
        assert summary["unsampled_seconds"] < summary["system_seconds"] / 4
    else:
        assert "spent in the kernel" in either_prof.warnings()["unsampled-time"]
        assert summary["unsampled_seconds"] > summary["system_seconds"] / 2
