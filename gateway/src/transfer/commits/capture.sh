# shellcheck shell=sh disable=SC2154
# Reads the copy's repository for a change set, inside a sandbox. `reading.rs` runs it.
shelf=${PATH%%/history/bin:*}/history
PATH=${PATH#*/history/bin:}
export GIT_DIR="$HOME/.remote-llm/git" GIT_WORK_TREE="$PWD" GIT_CONFIG_GLOBAL=/dev/null
# The functions of baseline.sh.
eval "$1"

# Each of these keeps what it had stashed away by itself as a stash.
quit_operations() {
  for command in rebase am cherry-pick merge; do
    plain_git -c core.hooksPath=/dev/null "$command" --quit >&2
  done
  rm -f "$GIT_DIR"/BISECT_*
}

# The size of the baseline, the baseline, and the present state.
print_states() {
  exec 9<"$shelf" && flock -s -w 10 9
  [ -f "$baseline" ] || return 0
  if [ "$1" = quit ]; then quit_operations; fi
  wc -c <"$baseline" && cat "$baseline" && print_state
}

# Takes revisions, and further blobs after a `+`. The pack has every blob that a new commit changes,
# also those that the client has, since it asks for proof that we know their content. A line that
# is no id makes `pack-objects` fail.
print_pack() {
  input=$(cat)
  walk() { echo "$input" | grep -v '^+' | plain_git rev-list --ignore-missing --stdin "$@"; }
  {
    walk --objects || echo failed
    {
      walk | plain_git diff-tree --stdin -r -c --root --raw --no-abbrev --no-renames |
        sed -n 's/^:.* \([0-9a-f]\{40,\}\) [A-Z]*\t.*/\1/p'
      echo "$input" | sed -n 's/^+//p'
    } | plain_git cat-file --batch-check='%(objectname) %(objecttype)' | sed -n 's/ blob$//p'
  } | without_stand_ins | plain_git pack-objects --quiet --stdout --delta-base-offset --threads=1
}

# Takes revisions. Prints the id, author, message and patch of each commit, each after a NUL.
print_commits() {
  git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false log --ignore-missing --stdin \
    --reverse --patch --no-color --no-ext-diff --no-textconv --no-show-signature --no-notes \
    --format='%x00%H%x00%an%x00%B%x00'
}

# A withheld blob has other content here, and a replacement. The client has the real one.
without_stand_ins() {
  {
    plain_git for-each-ref --format='%(refname:lstrip=2)' refs/replace
    echo none
  } | grep -vF -f /dev/fd/0 /dev/fd/3
} 3<&0

"$2" "$3"
