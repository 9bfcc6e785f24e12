# Replaces $file by standard input, whose digest is $new, if the file's own is still $base.
# A file that is not there has an empty digest.
set -e
fail() { echo "$1" >&2; exit 1; }
digest() {
    [ -e "$1" ] || return 0
    sum=$(if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1") || exit
    echo "${sum%% *}"
}

[ -d "${file%/*}/" ] || exit "$missing"
if [ -L "$file" ]; then
    # The dot keeps the newlines that a name may end in.
    file=$(readlink -f "$file" && echo .) || exit "$missing"
    file=${file%??}
fi
temp=$(mktemp "${file%/*}/.nbs-push.XXXXXX")
trap 'rm -f "$temp"' EXIT
trap 'exit 1' HUP PIPE TERM
if [ -e "$file" ]; then
    [ -f "$file" ] || fail 'it is not a regular file'
    [ -w "$file" ] || fail 'it is read-only'
    cp -p "$file" "$temp"
else
    chmod =rw "$temp"
fi
cat >"$temp"
[ "$(digest "$temp")" = "$new" ] || fail 'only a part of it arrived'
sync "$temp" 2>/dev/null || :

# Of two pushes at once, the second must see the first.
exec 9<"${file%/*}/"
flock 9 2>/dev/null || :
now=$(digest "$file")
if [ "$now" = "$new" ]; then exit; fi
if [ -z "$now" ] && [ -n "$base" ]; then exit "$gone"; fi
[ "$now" = "$base" ] || exit "$changed"
# A write clears the set-user-ID bit.
chmod --reference="$file" "$temp" 2>/dev/null || :
mv -f "$temp" "$file"
