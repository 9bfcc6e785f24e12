#!/bin/sh
# Stands in for any of the CLIs. It keeps what it was given in $HOME, runs what follows `do: ` in
# the part of the prompt that has had no reply, and replies with what that prints.
name=${0##*/}
printf '%s\n' "$name" "$@" > "$HOME/args"
cat > "$HOME/prompt"
env > "$HOME/environment"
cat "$NBS_LAUNCH/briefing.md" > "$HOME/briefing" 2> /dev/null

# Calls one of our tools, as a model would.
call() {
    printf '%s\n' \
        '{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"0"}}}' \
        '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"'"$1"'","arguments":'"$2"'}}' |
        "$NBS" mcp | sed -n 's/.*"text":"\([^"\\]*\).*/\1;/p'
}
keep() { call remember '{"content":"'"$1"'"}'; }

# Asks the hook for leave to write a file, as Claude Code would.
edit() {
    printf '{"hook_event_name":"PreToolUse","session_id":"s","cwd":"%s","tool_name":"Write","tool_input":{"file_path":"%s"}}' "$PWD" "$1" |
        sh -c "$(sed 's/.*"command":"\([^"]*\)".*/\1/' "$NBS_LAUNCH/settings.json")" 2> /dev/null
    echo "$1=$?"
}

act=$(awk '/^\[nbs\] (You:|That turn)/ { act = "" } sub(/^> do: /, "") { act = $0 } END { print act }' "$HOME/prompt")
eval "${act:-echo "**$name** here"}" > "$HOME/reply"
text=$(tr '\n' ' ' < "$HOME/reply")
case $name in
claude)
    printf '{"type":"stream_event","event":{"delta":{"type":"text_delta","text":"%s"}}}\n' "$text"
    printf '{"type":"result","result":"%s","usage":{"input_tokens":11,"output_tokens":7}}\n' "$text" ;;
codex)
    printf '{"type":"item.completed","item":{"type":"agent_message","text":"%s"}}\n' "$text"
    echo '{"type":"turn.completed","usage":{"input_tokens":30,"cached_input_tokens":8,"output_tokens":5}}' ;;
gemini)
    printf '{"type":"message","role":"assistant","content":"%s"}\n' "$text"
    echo '{"type":"result","status":"success","stats":{}}' ;;
esac
