#!/usr/bin/env bash
# Runs clang-tidy on one file, unless it has passed before with the same command, configuration and
# text of every header. LINT_CACHE names the folder of those records; empty, it turns them off.
set -euo pipefail

tidy() {
  clang-tidy-22 -p build --quiet --extra-arg=-Wno-unknown-warning-option \
    --extra-arg=-Wno-ignored-optimization-argument --extra-arg=-Wno-error "$1"
}

# The checkout's own path is left out, so that all checkouts share the records.
fingerprint() {
  local command
  command=$(jq -r --arg file "$(realpath -s "$1")" 'first(.[] | select(.file == $file)).command' build/compile_commands.json)
  {
    echo "${command//$PWD/}"
    stat -Lc '%s %Y' "$(command -v clang-tidy-22)"
    cat "$0"
    find .clang-tidy src tests bench -name .clang-tidy -print0 | sort -z | xargs -0 cat
    (cd build && eval "${command% -o *} -M $(printf %q "${command##* -c }")" | tr -s ' \\' '\n' | sed 1d | xargs cat)
  } | sha256sum | cut -d' ' -f1
}

cache=${LINT_CACHE-${XDG_CACHE_HOME:-$HOME/.cache}/lanewise-lint}
if [[ -z $cache ]] || ! key=$(fingerprint "$1" 2>/dev/null); then
  tidy "$1"
elif [[ ! -e $cache/$key ]]; then
  tidy "$1"
  mkdir -p "$cache" && touch "$cache/$key"
fi
