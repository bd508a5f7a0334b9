# Bash completion for gpulink. Commands and options come from its own help; anything else is a file.
_gpulink() {
    local program=$1 word=$2 previous=$3 choices prefix=
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
    elif [[ $previous == -t || $previous == --target ]]; then
        [[ $word == *,* ]] && prefix=${word%,*},
        choices='cpu sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_120 gfx90a gfx942 gfx1030 gfx1100 gfx1201'
    elif [[ $word == -* ]]; then
        choices="--help $("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- ' --[a-z][a-z-]*')"
    elif [[ ${COMP_WORDS[1]} == cache ]]; then
        choices='show clear'
    fi
    mapfile -t COMPREPLY < <(compgen -P "$prefix" -W "${choices-}" -- "${word#"$prefix"}")
}
complete -o default -F _gpulink gpulink
