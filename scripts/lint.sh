#!/usr/bin/env bash
# Runs clang-format and clang-tidy, and on Python ruff and mypy (which leaves out the tests), on the
# named files or on all code. With --format, rewrites the files' layout and checks nothing.
# clang-tidy 22 is used because it skips system headers, which
# makes it several times as fast as earlier versions.
set -euo pipefail
cd "$(dirname "$0")/.."

rewrite=false
if [[ ${1:-} == --format ]]; then rewrite=true && shift; fi
mapfile -t files < <(find "${@:-.}" -path ./build -prune -o -type f \
  \( -name '*.cpp' -o -name '*.hpp' -o -name '*.c' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh' \
  -o -name '*.js' -o -name '*.ts' \) -print | sort)

mapfile -t python < <(find "${@:-.}" -path ./build -prune -o -type f -name '*.py' -print | sort)

if ((${#python[@]})); then
  linters=build/linters/bin
  if $rewrite; then
    $linters/ruff check --no-cache -q --select I --fix "${python[@]}"
    $linters/ruff format --no-cache -q "${python[@]}"
  else
    $linters/ruff format --no-cache -q --check "${python[@]}"
    $linters/ruff check --no-cache -q "${python[@]}"
    mapfile -t typed < <(printf '%s\n' "${python[@]#./}" | grep -v '^tests/')
    ((${#typed[@]} == 0)) || $linters/mypy --no-error-summary "${typed[@]}"
  fi
fi

if ((${#files[@]})); then
  if $rewrite; then clang-format-22 -i "${files[@]}"; else clang-format-22 --dry-run --Werror "${files[@]}"; fi
fi
if $rewrite; then exit; fi

# The pages' scripts carry their types in comments, and are checked together.
if [[ " ${files[*]} " == *.[jt]s\ * ]]; then tsc -p src/report/html/assets; fi

# Headers are checked through the files that include them.
if (($#)); then scripts/tidy.py "${files[@]}"; else scripts/tidy.py --all; fi
echo "lint: $((${#files[@]} + ${#python[@]})) files are clean"
