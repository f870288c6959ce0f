# The board's demo has this as its agent. It thinks for $1 seconds between two steps, and edits one file.
pause=$1 n=$HERMES_ISSUES_NUMBER prompt=$(cat)

step() {
  echo "$1" >&2
  sleep "$pause"
}
charge() {
  echo "{\"usage\": {\"in\": $(($2 * 3000)), \"out\": $(($2 * 110)), \"model\": \"$1\", \"cost\": $2e-2}}"
}

step "Reading issue $n."
charge small-model $((3 + n * 5 % 9))
step '> search_files {"path": "src"}'
case $prompt in
  *'Drop the old export format'*)
    echo 'BLOCKED: The mobile app still reads the v1 format. Should I keep it for one more release, or break it now?'
    exit ;;
esac
step "> read_file {\"path\": \"src/part_$n.py\"}"
charge large-model $((18 + n * 37 % 50))
mkdir -p src
# The next attempt starts from this one's saved work.
if [ $((n % 7)) = 0 ] && [ ! -e "src/part_$n.py" ]; then
  touch "src/part_$n.py"
  echo "The stand-in gives up, this once." >&2
  exit 1
fi
echo "ISSUE = $n" >"src/part_$n.py"
step "> write_file {\"path\": \"src/part_$n.py\"}"
step '> terminal {"command": "python3 -m compileall -q src"}'
echo "Changed \`src/part_$n.py\`."
