# With no terminal, sshd signals nothing when its client goes. It does close our standard input, and
# it has made us a session of our own, so this ends that session's processes when the input ends.
signal_session() {
    signal=$1
    for file in /proc/[0-9]*/stat; do
        read -r stat <"$file" || continue
        set -- ${stat##*) }
        if [ "$4" = $$ ] && [ "$3" != $$ ]; then kill -s "$signal" -- "-$3"; fi
    done
    kill -s "$signal" 0
}
exec 3<&0 </dev/null
{
    trap '' TERM PIPE
    read -r nothing <&3
    kill -s KILL $$
    signal_session TERM
    sleep 1
    signal_session KILL
} 2>/dev/null &
tether=$!
exec 3<&-
# A script may clean up with `kill 0`, and we have yet to say how it ended.
trap : TERM
