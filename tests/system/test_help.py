"""Holds the man pages and the bash completion against --help and the programs' own answers."""
import re
import shlex
import subprocess

import pytest

from harness import TOP, error_line, need

NAMES = "collect", "finalize", "report"
# What VTune calls the analyses: these are taken, but neither listed nor offered.
OTHER_SPELLINGS = {"advanced-hotspots", "lightweight-hotspots", "locksandwaits", "concurrency",
                   "general-exploration", "general-exploration-0", "uarch-exploration-0"}
every_program = pytest.mark.parametrize("name", NAMES)


def options_in(text, indent):
    """Each option with all that is said of it, in order."""
    entries = re.findall(rf"^ {{{indent}}}((?:-\w, | *)--.*(?:\n {{{indent + 7},}}.*)*)", text,
                         re.MULTILINE)
    return [" ".join(entry.split()) for entry in entries]


def listed(prof, name):
    return options_in(prof.run(name, "--help").stdout.partition("\nExamples:")[0], 2)


@every_program
def test_a_man_page_says_of_each_option_what_help_says(prof, name):
    done = subprocess.run([need("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n",
                           TOP / f"docs/man/prof-{name}.1"], capture_output=True, text=True)
    assert not done.returncode and not done.stderr
    section = done.stdout.partition("\nOPTIONS")[2].partition("\nEXIT STATUS")[0]
    assert options_in(section, 7) == listed(prof, name) != []


def complete(prof, line):
    """What bash offers at the end of the line."""
    words = re.findall(r"[=:]|[^ =:]+", line) + [""] * line.endswith(" ")
    script = (f". {shlex.quote(str(TOP / '.packaging/completion.bash'))}; "
              f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; "
              f'$(complete -p {words[0]} | cut -d " " -f 3) {words[0]}; '
              'printf "%s\\n" "${COMPREPLY[@]}"')
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True,
                          **prof.options(env={"PATH": f"{prof.bin}:/usr/bin:/bin"}))
    assert not done.stderr
    return set(done.stdout.splitlines()) - {""}


@every_program
def test_every_option_is_completed(prof, name):
    spelt = {word for entry in listed(prof, name)
             for word in re.match(r"(?:(-\w), )?(--[\w-]+)", entry).groups() if word}
    assert complete(prof, f"prof-{name} -") == spelt


@every_program
def test_the_values_are_those_that_the_program_takes_and_help_names(prof, name):
    checked = 0
    for entry in listed(prof, name):
        option = re.match(r"(?:-\w, )?(--[\w-]+)", entry)[1]
        answer = prof.run(name, f"{option}=no such", "--version", status=None)
        if "use one of: " not in answer.stderr or option == "--knob":
            continue
        choices = error_line(answer).partition("use one of: ")[2].partition("; ")[0]
        valid = set(choices.split(", ")) - OTHER_SPELLINGS
        assert valid <= set(re.findall(r"[\w-]+(?::KEY)?", entry)), option
        assert complete(prof, f"prof-{name} {option} ") == valid - {"label:KEY"}, option
        checked += 1
    assert checked


@pytest.mark.parametrize("line, offered", [
    ("prof-report --format=c", {"csv"}), ("prof-report -R to", {"top-down"}),
    ("prof-report -format h", {"html"}), ("prof-report --group-by host,mo", {"host,module"}),
    ("prof-report --limit ", set()), ("prof-report -q r", {"r 1.tar.gz", "r000hs"}),
    ("prof-report --filter stack=main --for", {"--format"}),
    ("prof-finalize --search-dir r", {"r000hs"}), ("prof-finalize r000hs --annotate a", {"all"}),
    ("prof-collect --label a=b -F 99 prof-fi", {"prof-finalize"}),
    ("prof-collect -- prof-re", {"prof-report"}), ("prof-collect ls --call", set())])
def test_words_are_completed_by_their_place(prof, line, offered):
    (prof.folder / "r000hs").mkdir()
    (prof.folder / "r 1.tar.gz").touch()
    assert complete(prof, line) == offered
