# shellcheck shell=sh disable=SC2016,SC2154
# A hook in the copy. A checkout that adds a withheld path writes its stand-in, which git calls
# modified, as it lacks the path's true id. This makes the path like the other withheld ones:
# absent and skipped. Otherwise `commit -a` would store it, and the next switch would fail.

git ls-files -z --modified | xargs -0r sh -c '
  for file; do
    if [ -f "$file" ] && [ "$(head -c 200 -- "$file" | grep -cvx -e "$0")" = 0 ] && [ -s "$file" ]; then
      git update-index --skip-worktree -- "$file" 2>/dev/null && rm -f -- "$file"
    fi
  done' "${stand_in_start}[0-9a-f]*" || :
