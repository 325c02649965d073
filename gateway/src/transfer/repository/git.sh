#!/bin/sh
# shellcheck disable=SC2154 # The gateway puts its paths before this script.
# The `git` on the sandbox's PATH. It runs the real one once the repository shows the user's state.

real_git=/usr/bin/git
find_real_git() {
  IFS=:
  set -f
  for directory in $PATH; do
    if [ -x "$directory/git" ] && [ "$directory" != "$shelf/bin" ]; then
      real_git=$directory/git
      break
    fi
  done
  unset IFS
}

# Says whether the repository shows this stage of the wanted state.
shows() {
  [ -e "$shelf/wanted" ] || return 0
  read -r wanted <"$shelf/wanted"
  read -r applied 2>/dev/null <"$repository/remote-llm/applied" || return 1
  [ "$applied" = "$wanted $1" ] && [ -e "$repository/remote-llm/rules" ]
}

# Sets `need` to how much of the repository these arguments need: nothing, names, outline or
# whole. The names are the settings and the refs, which come with the outline.
find_need() {
  need=whole
  case "$PWD/ ${GIT_DIR-}$1" in
  "$project"/* | *" "-* | *" "*/*) ;;
  *) need=nothing && return ;;
  esac
  while :; do
    case ${1-} in
    -c | -C) shift && shift ;;
    --version | --help | --exec-path | "") need=nothing && return ;;
    -*) shift ;;
    *) break ;;
    esac
  done
  case "$*" in
  version* | help* | clone* | ls-remote* | "config --global "*) need=nothing ;;
  *--stdin* | *--output* | *--eol* | *--blob*) ;;
  config*" --get"* | config*" --list"* | "config user.name" | "config user.email" | remote | \
    "remote -v" | "remote get-url "* | "branch --show-current" | "symbolic-ref --short "* | \
    "worktree list"*) need=names ;;
  status* | log* | show | "show "* | diff | "diff "* | describe* | rev-parse* | rev-list* | \
    merge-base* | ls-files* | for-each-ref* | branch) need=outline ;;
  esac
}

# Git complains when it meets an object that has not arrived. Only an answer without that counts.
answer_from_outline() {
  scratch=$(mktemp -d) || return
  if "$real_git" "$@" </dev/null >"$scratch/output" 2>"$scratch/errors" &&
    [ ! -s "$scratch/errors" ]; then
    exec <"$scratch/output"
    rm -rf "$scratch"
    exec cat
  fi
  rm -rf "$scratch"
}

give_up() {
  echo "fatal: $1" >&2
  echo "hint: run \`remote-llm exec -- git status\` in the project, on the developer's machine" >&2
  exit 128
}

set_up() {
  "$shelf/set_up" "$wanted" "$1" </dev/null >&2 || give_up "the repository cannot be set up"
}

find_real_git
shows whole && exec "$real_git" "$@"
find_need "$@"
[ "$need" = nothing ] && exec "$real_git" "$@"

until shows whole; do
  state=$shelf/states/$wanted
  if [ -d "$state/whole" ]; then
    set_up whole
  elif [ "$need" != whole ] && [ -d "$state/outline" ]; then
    shows outline || set_up outline
    [ "$need" = names ] && break
    need=whole
    answer_from_outline "$@"
  elif [ -d "$state/failed" ]; then
    give_up "the project's git history did not arrive: $(cat "$state/failed/problem")"
  elif [ -z "$(find "$shelf/heard" -newermt '1 minute ago' 2>/dev/null)" ]; then
    give_up "the project's git history has not arrived, and no client is sending it"
  else
    # The client of a short command sends history only when it is asked for.
    [ -p "$shelf/demand" ] && echo 1<>"$shelf/demand"
    sleep 0.02
  fi
done
exec "$real_git" "$@"
