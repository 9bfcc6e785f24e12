# nbs-launch-agent, written by nbs. Source it; edits are lost.
#
#     launch_agent HANDLE PROJECT_ROOT NBS_CLAUDE_PATH INITIAL_PROMPT
#
# Returns once the agent has started, with the exit code of nbs-claude.
launch_agent() {
    if [ "$#" -ne 4 ]; then
        echo "usage: launch_agent HANDLE PROJECT_ROOT NBS_CLAUDE_PATH INITIAL_PROMPT" >&2
        return 4
    fi
    NBS_HANDLE="$1" NBS_INITIAL_PROMPT="$4" "$3" --root="$2" --no-wait
}
