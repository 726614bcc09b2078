# shellcheck shell=bash
_space() {
  local words
  # COMP_WORDS would be split at each = and : too.
  read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
  if [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]]; then words+=(''); fi
  mapfile -t COMPREPLY < <("$1" __complete "${words[@]:1}" 2>/dev/null | cut -f1)
}
complete -o default -F _space space
