#!/bin/sh
# Makes the made-up commit, inside the sandbox. `git.rs` is the other side of this dialogue.
set -e
export GIT_DIR="$HOME/.remote-llm/git" GIT_WORK_TREE="$1" GIT_CONFIG_GLOBAL=/dev/null
reference=$2 branch=$3 previous_tree=$4
own=$HOME/.remote-llm

mkdir -p "$own/bin"
exec 9>"$own/git.lock"
flock -w 10 9
rm -f "$own/bin/git"
real_git=$(command -v git)
git() { "$real_git" "$@"; }
printf '#!/bin/sh\nflock -s "%s" true\nexec "%s" "$@"\n' "$own/git.lock" "$real_git" >"$own/bin/git"
chmod +x "$own/bin/git"

if [ -n "$previous_tree" ] && git cat-file -e "$previous_tree"; then
  echo incremental
else
  rm -rf "$GIT_DIR"
  echo whole
  git init --quiet --template= --object-format=sha1 --initial-branch=main
  printf '[user]\nname = agent\nemail = agent@invalid\n[gc]\nauto = 0\n' >>"$GIT_DIR/config"
  # The commit holds bytes as the developer's checkout has them, already converted.
  mkdir "$GIT_DIR/info"
  echo '* -text -filter -ident !working-tree-encoding' >"$GIT_DIR/info/attributes"
fi

# Storing objects without compression or deltas is several times faster. The padding spares
# glibc growing and shrinking the heap for each of them.
export MALLOC_TOP_PAD_=4194304
git -c core.compression=0 -c core.fsync=none -c core.bigFileThreshold=1 \
  fast-import --quiet --force --done
git for-each-ref --format='delete %(refname)' refs/heads | git update-ref --stdin
if [ -n "$branch" ]; then
  git update-ref "refs/heads/$branch" "$reference"
  git symbolic-ref HEAD "refs/heads/$branch"
else
  git update-ref --no-deref HEAD "$reference"
fi
rm -f "$GIT_DIR/index.lock"
git reset >/dev/null
git rev-parse "$reference^{tree}"

# The lock is held until the server has pointed the copy at the repository.
cat >/dev/null
