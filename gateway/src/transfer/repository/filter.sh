#!/bin/sh
# shellcheck disable=SC2154 # The gateway puts its paths before this script.
# Stands in for each of the user's filters, such as LFS. The client's table pairs the id of a file's
# own bytes with that of the blob which the filter stores for them. Other content passes unchanged.

table=$(git rev-parse --git-common-dir)/remote-llm/filtered
input=$(mktemp) || exit
trap 'rm -f "$input"' EXIT
cat >"$input" || exit
id=$(git hash-object --no-filters "$input") || exit

if [ "$1" = clean ]; then
  others=$(sed -n "s/^$id //p" "$table")
  # The bytes are kept for a later checkout.
  [ -z "$others" ] || git -c core.compression=0 hash-object -w --no-filters "$input" >/dev/null
else
  others=$(sed -n "s/ $id\$//p" "$table")
fi
for other in $others; do
  if git cat-file -e "$other" 2>/dev/null; then
    git cat-file blob "$other"
    exit
  fi
done
cat "$input"
