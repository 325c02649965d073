#!/bin/sh
# Writes an archive of all that was made in the copy and in HOME since the file $1 was touched.
# It fails if that would not stand for a run of the setup script.

grep -qi 'remote-llm: *run in every copy' .remote-llm/setup && exit 1
# The script has left a program running, such as a database.
grep -qszx 'REMOTE_LLM_SETUP=1' /proc/[0-9]*/environ && exit 1

project=${PWD#/} home=${HOME#/}
cd / || exit
find "$project" "$home" \( -path "$project/.git" -o -path "$home/.remote-llm*" \
  -o -path "$home/.claude*" -o -path "$home/.codex" -o -path "$home/.grok" \) -prune \
  -o -cnewer "$1" -print0 >"$1.list" &&
  tar --create --file=- --null --no-recursion --files-from="$1.list" --format=posix
status=$?
rm -f "$1" "$1.list"
exit $status
