# An assistant that says what happens to it, in a file that is on another disk than the team.
journal=$WITNESS/$NBS_HANDLE
# All of an incarnation holds this lock, its stray too.
exec 9>> "$journal.lock"
flock -n -E 75 9; [ $? = 75 ] && echo "overlap" >> "$journal"
echo "start $1" >> "$journal"
echo "revision $REVISION" >> "$journal"
(setsid sh -c 'trap "" TERM HUP; exec sleep 100000' &)

if [ "$NBS_HANDLE" = asker ]; then
    printf 'Sure? (y/n)'
    stty -icanon
    head -c 1 | grep -q '' && echo "answered" >> "$journal"
    exec sleep 100000
fi

while printf '\033[2J\033[Hready$ '; read -r notice; do
    printf '\033[2J\033[Hthinking\n'
    nbs-mail >> "$journal"
    sleep 0.1
done
