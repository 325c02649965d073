# shellcheck shell=sh
# The baseline is the state of the copy's repository when it last agreed with the user's, or was
# captured. `state.rs` reads this form. GIT_DIR is set, and the caller holds the repository's lock.
baseline=$GIT_DIR/remote-llm/baseline
# It exists while the repository has a single commit in place of the user's history.
made_up=$GIT_DIR/remote-llm/made-up

plain_git() {
  git --no-replace-objects --no-optional-locks -c core.fsmonitor=false "$@"
}

print_operations() {
  for name in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD; do
    if [ -f "$GIT_DIR/$name" ]; then echo "operation $(head -n 1 "$GIT_DIR/$name") $name"; fi
  done
  for name in rebase-merge rebase-apply sequencer BISECT_START; do
    if [ -e "$GIT_DIR/$name" ]; then echo "steps $name"; fi
  done
}

print_state() {
  if head_branch=$(plain_git symbolic-ref --quiet HEAD); then echo "branch $head_branch"; fi
  if head_commit=$(plain_git rev-parse --quiet --verify HEAD); then
    echo "commit $head_commit"
  else
    head_commit=$(plain_git hash-object -t tree /dev/null) || return
  fi
  if [ -e "$made_up" ]; then echo made-up; fi
  print_operations
  # A branch that stands for another moves with it.
  plain_git for-each-ref --format='%(if)%(symref)%(then)link%(else)ref%(end) %(objectname) %(refname)' \
    refs/heads refs/tags refs/remotes || return
  plain_git rev-list --ignore-missing --walk-reflogs refs/stash -- | sed 's/^/stash /'
  echo
  plain_git diff-index --cached --raw -z --no-abbrev --no-renames --diff-filter=u \
    --ita-invisible-in-index --ignore-submodules=none "$head_commit" -- || return
  plain_git ls-files --unmerged --full-name -z
}

mark_baseline() {
  mkdir -p "${baseline%/*}"
  print_state >"$baseline.new" && mv "$baseline.new" "$baseline"
}

# Whether the repository has work that no change set has yet, such as an unfinished rebase.
has_uncaptured_work() {
  [ -f "$baseline" ] && print_state >"$baseline.new" && ! cmp -s "$baseline" "$baseline.new"
}
