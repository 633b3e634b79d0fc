# shellcheck shell=bash
# Completes prof-collect, prof-finalize and prof-report. The options come from the program's --help.

# The values of an option that takes one of a few.
_prof_choices() {
    case $1:$2 in
    prof-collect:collect) echo hotspots threading uarch-exploration ;;
    prof-collect:target-duration-type) echo veryshort short medium long ;;
    prof-collect:call-graph) echo dwarf fp none ;;
    prof-collect:deep-stacks | prof-collect:runtimes) echo auto none ;;
    prof-collect:sampler) echo auto perf ptrace ;;
    prof-collect:bundle) echo tables binaries none ;;
    prof-collect:command) echo pause resume mark status snapshot stop detach ;;
    prof-finalize:annotate) echo all none ;;
    prof-finalize:bundle) echo binaries sources none ;;
    prof-report:report)
        echo hotspots summary top-down callstacks gprof-cc source asm timeline waits threads \
            hw-events modules samples
        ;;
    prof-report:group-by)
        echo function module process pid thread tid cpu source-file source-line address \
            basic-block object kind cgroup container host result
        ;;
    prof-report:inline-mode) echo on off ;;
    prof-report:call-stack-mode) echo all user-only user-plus-one ;;
    prof-report:runtime-frames) echo merged all off ;;
    prof-report:format) echo text csv json folded pprof html ;;
    prof-report:header) echo ids titles none ;;
    prof-report:csv-delimiter) echo comma tab semicolon ;;
    esac
}

# Fills the caller's `takes`, from each option as typed to its long name and the name of its value.
_prof_read_help() {
    local line pattern='^  (-(.), |    )--([a-z-]+)( ([^ ]+))?'
    while IFS= read -r line; do
        [[ $line =~ $pattern ]] || continue
        takes[--${BASH_REMATCH[3]}]="${BASH_REMATCH[3]} ${BASH_REMATCH[5]}"
        [[ -z ${BASH_REMATCH[2]} ]] || takes[-${BASH_REMATCH[2]}]=${takes[--${BASH_REMATCH[3]}]}
    done < <("$1" --help 2>/dev/null)
}

_prof_offer() {
    mapfile -t COMPREPLY < <(compgen "$@")
    [[ $1 != -[fd] ]] || compopt -o filenames 2>/dev/null
}

_prof_value() {
    local program=$1 name=$2 value=$3 word=$4 choices
    choices=$(_prof_choices "$program" "$name")
    if [[ -n $choices ]]; then
        _prof_offer -W "$choices" -P "${word%"${word##*,}"}" -- "${word##*,}"
    elif [[ $value == DIR || $value == PATH ]]; then
        _prof_offer -d -- "$word"
    elif [[ $value == RESULT || $value == FILE || $name == result-dir || $name == output ]]; then
        _prof_offer -f -- "$word"
    fi
}

# The word at $1 begins the target's command.
_prof_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _prof_offer -c -- "${COMP_WORDS[COMP_CWORD]}"
    else
        _prof_offer -f -- "${COMP_WORDS[COMP_CWORD]}"
    fi
}

_prof() {
    local program=${1##*/} word=${COMP_WORDS[COMP_CWORD]} at each name='' value=''
    local -A takes=()
    _prof_read_help "$1"
    COMPREPLY=()
    for ((at = 1; at < COMP_CWORD; at++)); do
        each=${COMP_WORDS[at]}
        # Bash splits words at = and :, as in --label a=b.
        if [[ $each == [=:] ]]; then
            value=${value:-REST}
        elif [[ -n $value ]]; then
            name='' value=''
        elif [[ $each == -?* && $each != -- ]]; then
            read -r name value <<<"${takes[$each]-${takes[-$each]-}}"
        elif [[ $program == prof-collect ]]; then
            [[ $each != -- ]] || ((at++))
            _prof_command "$at"
            return 0
        fi
    done
    if [[ -n $value ]]; then
        _prof_value "$program" "$name" "$value" "${word#=}"
    elif [[ $word == -* ]]; then
        _prof_offer -W "${!takes[*]}" -- "$word"
    elif [[ $program == prof-collect ]]; then
        _prof_command "$COMP_CWORD"
    else
        _prof_offer -f -- "$word"
    fi
    return 0
}

complete -F _prof prof-collect prof-finalize prof-report
