#!/bin/sh
# shellcheck disable=SC2154 # The gateway puts its paths before this script.
# Brings the copy's repository to one stage of a state on the shelf. The files there are written by
# `render.rs` of the crate `history`. If this is killed, the next call of git runs it again.

set -e
wanted=$1 stage=$2
state=$shelf/states/$wanted/$stage
PATH=$(printf %s ":$PATH:" | sed 's|:[^:]*/history/bin:|:|g; s|^:||; s|:$||')
# shellcheck disable=SC2046
unset $(git rev-parse --local-env-vars)
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_DIR GIT_WORK_TREE

# Each function below works on the repository GIT_DIR, from the files in $files.

borrow_objects() {
  mkdir -p "$GIT_DIR/objects/info" "$GIT_DIR/objects/pack" "$GIT_DIR/remote-llm"
  if [ -d "$files/objects" ]; then echo "$files/objects"; fi >"$GIT_DIR/objects/info/alternates"
}

set_refs() (
  cd "$GIT_DIR"
  {
    echo '# pack-refs with: sorted '
    {
      # Such as the agent's stash.
      grep -sE '^[0-9a-f]+ refs/' packed-refs | grep -vE ' refs/(heads|tags|remotes|replace)/' || :
      for list in branches tags replacements; do [ ! -e "$files/$list" ] || cat "$files/$list"; done
    } | LC_ALL=C sort -k2
  } >packed-refs.next
  rm -rf refs/heads refs/tags refs/remotes refs/replace logs/refs/heads logs/refs/remotes \
    ./*_HEAD MERGE_* AUTO_MERGE SQUASH_MSG BISECT_* rebase-merge rebase-apply sequencer \
    shallow info/exclude info/attributes remote-llm/filtered ./*.lock
  mkdir -p refs/heads refs/tags
  mv packed-refs.next packed-refs
  cp -R --remove-destination --no-preserve=mode "$files/git/." .
  if [ -e "$files/filters" ]; then
    while read -r name; do
      git config "filter.$name.clean" "'$shelf/filter' clean"
      git config "filter.$name.smudge" "'$shelf/filter' smudge"
    done <"$files/filters"
  fi
)

# What the old index knows of unchanged files is kept, so that they are not read again.
set_index() (
  cd "$GIT_WORK_TREE"
  tree=$(git rev-parse --quiet --verify HEAD || git hash-object -t tree /dev/null)
  git read-tree --reset -i "$tree" 2>/dev/null || { rm -f "$GIT_DIR/index" && git read-tree "$tree"; }
  if git ls-files -v | grep -qv '^H'; then
    git ls-files -z | git update-index -z --no-skip-worktree --stdin
    git ls-files -z | git update-index -z --no-assume-unchanged --stdin
  fi
  [ ! -e "$files/staged" ] || git update-index -z --index-info <"$files/staged"
  [ ! -e "$files/skipped" ] || git update-index -z --skip-worktree --stdin <"$files/skipped"
  [ ! -e "$files/assumed" ] || git update-index -z --assume-unchanged --stdin <"$files/assumed"
  # These two fail for a file that has been changed or deleted, which is no fault.
  [ ! -e "$files/intended" ] || xargs -0 -n1 git --literal-pathspecs add -N -f -- \
    <"$files/intended" 2>/dev/null || :
  git update-index -q --unmerged --refresh >/dev/null || :
)

set_up_submodule() {
  directory=$(cat "$files/directory")
  GIT_DIR=$repository/modules/$(printf %s "$directory" | sha256sum | cut -c-16)
  GIT_WORK_TREE=$project/$directory
  [ -d "$GIT_WORK_TREE" ] || return 0
  borrow_objects
  set_refs
  set_index
  mkdir -p "$GIT_DIR/hooks"
  printf '#!/bin/sh\necho "%s" >&2\nexit 1\n' \
    "A commit in a submodule would not reach the user. Leave the changes uncommitted." \
    >"$GIT_DIR/hooks/pre-commit"
  chmod +x "$GIT_DIR/hooks/pre-commit"
  # In a read-only copy this fails, and git takes the submodule for one that is not checked out.
  { echo "gitdir: $GIT_DIR" >"$GIT_WORK_TREE/.git"; } 2>/dev/null || :
}

# The lock is the shelf, because a command can remove all that is in its HOME.
exec 9<"$shelf"
flock 9
if [ "$(cat "$shelf/wanted")" != "$wanted" ] || [ ! -d "$state" ]; then exit 0; fi

# Under other rules, its own objects may hold content that is now withheld. Without the file, it was
# being removed. So that is written only here, before all else, and `applied` counts only beside it.
if [ "$(cat "$repository/remote-llm/rules" 2>/dev/null)" != "${wanted%-*}" ]; then
  rm -rf "$repository"
  mkdir -p "$repository/remote-llm"
  echo "${wanted%-*}" >"$repository/remote-llm/rules"
fi
case $(cat "$repository/remote-llm/applied" 2>/dev/null) in
"$wanted $stage" | "$wanted whole") exit 0 ;;
esac

files=$state/0 GIT_DIR=$repository GIT_WORK_TREE=$project
# Such as a rebase that the agent goes on with. The next sync has this run again.
if (cd "$project" && has_uncaptured_work); then
  borrow_objects
  touch "$repository/remote-llm/postponed"
  echo "$wanted $stage" >"$repository/remote-llm/applied"
  exit
fi
rm -f "$repository/remote-llm/applied" "$repository/remote-llm/postponed" "$baseline"

for files in "$state"/*; do
  [ "$files" = "$state/0" ] || set_up_submodule
done
files=$state/0 GIT_DIR=$repository GIT_WORK_TREE=$project
borrow_objects
set_refs
set_index
mkdir -p "$repository/hooks"
for hook in post-checkout post-merge post-rewrite; do
  [ -L "$repository/hooks/$hook" ] || [ -e "$repository/hooks/$hook" ] ||
    ln -s "$shelf/hide_stand_ins" "$repository/hooks/$hook"
done
if [ -e "$files/is-real" ]; then rm -f "$made_up"; else touch "$made_up"; fi
if [ "$stage" = whole ]; then (cd "$project" && mark_baseline); fi
echo "$wanted $stage" >"$repository/remote-llm/applied"
