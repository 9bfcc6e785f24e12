__nbs_prompt() {
    local code=$? waiting=0
    read -t 0 </dev/tty && waiting=1
    printf '\033]7502;%s;%d;%d;%d\a' "$__nbs_nonce" $((__nbs_lines++)) $code $waiting >/dev/tty
    [[ ${PS0-} == *7502* ]] || PS0='\e]7502;'$__nbs_nonce';\a'${PS0-}
    [[ ${PS2-} == *__nbs_* ]] || PS2='${__nbs_none[__nbs_lines++]-}'${PS2-}
    return $code
}
__nbs_lines=0
# In this form it passes $? on, and stays hidden from `set -e`, `set -x` and an ERR trap.
__nbs_hook='{ __nbs_prompt && :; } 2>/dev/null'
if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
    PROMPT_COMMAND[999]=$__nbs_hook
elif [[ ${PROMPT_COMMAND-} != *__nbs_prompt* ]]; then
    PROMPT_COMMAND=$__nbs_hook$'\n'${PROMPT_COMMAND-}
    export -n PROMPT_COMMAND
fi
shopt -s promptvars
set +H
unset HISTFILE TMOUT
bind 'set disable-completion on' 2>/dev/null
bind 'set enable-bracketed-paste off' 2>/dev/null
true
