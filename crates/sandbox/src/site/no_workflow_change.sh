# A proc-receive hook: the only kind that can put its own words on git's `[remote rejected]` line, as GitHub does.
# It speaks git's packets: four hex digits of length, then the text. `0000` ends a list.
export LC_ALL=C
receive() {
    size=$((0x$(dd bs=1 count=4 2>/dev/null)))
    [ $size -gt 4 ] && dd bs=1 count=$((size - 4)) 2>/dev/null | tr -d '\0\n' && echo
}
send() { printf '%04x%s' $((${#1} + 4)) "$1"; }

while receive >/dev/null; do :; done
send version=1
printf 0000
updates=$(while receive; do :; done)

echo "$updates" | while read -r _ new ref; do
    case $REMOTE_USER in
    # A deletion names no commit, and so no file.
    hermes-*) file=$(git diff --name-only HEAD "$new" -- .github/workflows 2>/dev/null | head -n 1) ;;
    *) file= ;;
    esac
    if [ -n "$file" ]; then
        send "ng $ref refusing to allow a Personal Access Token to create or update workflow \`$file\` without \`workflow\` scope"
    else
        send "ok $ref"
        send "option fall-through"
    fi
done
printf 0000
