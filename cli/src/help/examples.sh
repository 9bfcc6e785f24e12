# One command a line. Each is shown in the help and the man page of the subcommand that it calls,
# and a tool's first four in its own.

nbs-team init --trust --permissions auto
nbs-team up
nbs-team status
nbs-team down
nbs-team init --template demo
nbs-team validate team.toml
nbs-team up night.toml --foreground
nbs-team status --tree
nbs-team kick generalist --fresh
nbs-team stop generalist
nbs-team start generalist
nbs-team dismiss reviewer
nbs-team restart --no-digest
nbs-team oracle pythia
nbs-team auto-restart off
nbs-team pause
nbs-team resume
nbs-team explain generalist
nbs-team approve generalist
nbs-team deny generalist
nbs-team kill --root ~/app
nbs-team report
nbs-team events
nbs-team logs generalist
nbs-team attach supervisor

nbs-chat-terminal .nbs/chat/live.chat "$USER"
nbs-dashboard .
nbs-md-viewer < README.md

nbs-chat send .nbs/chat/live.chat "$USER" "@supervisor why is CI red?"
nbs-chat read .nbs/chat/live.chat --last=20
nbs-chat search .nbs/chat/live.chat timeout --handle=testkeeper
nbs-chat poll .nbs/chat/live.chat "$USER" --timeout=60
nbs-chat create .nbs/chat/design.chat
nbs-chat export .nbs/chat/live.chat --after=2h | less -R
nbs-chat warn .nbs/chat/live.chat "No test run backs that claim"
nbs-chat error .nbs/chat/live.chat "The bus directory is gone"
nbs-chat count .nbs/chat/live.chat
nbs-chat cursor-set .nbs/chat/live.chat scribe 41
nbs-chat participants .nbs/chat/live.chat
nbs-chat delete .nbs/chat/live.chat --after=10m --dry-run
nbs-chat-init --name=live --trust --permissions=auto
nbs-chat-edit .nbs/chat/design.chat
nbs-chat-repair .nbs/chat/design.chat --dry-run
nbs-chat-session-end . --countdown=60
nbs-chat-resume .

nbs-bus publish .nbs/events ci build-failed high "linker error on main"
nbs-bus check .nbs/events
nbs-bus read .nbs/events 1800000000-ci-build-failed.event
nbs-bus ack .nbs/events 1800000000-ci-build-failed.event
nbs-bus ack-all .nbs/events
nbs-bus prune .nbs/events --max-bytes=1000000
nbs-bus status .nbs/events

nbs-scribe-log .nbs/scribe/live-log.md "Keep SQLite" --participants=supervisor --rationale="One writer"
nbs-scribe-query --chat=.nbs/chat/live.chat SQLite

nbs-task add "Speed up the lexer" --assignee generalist
nbs-task list
nbs-task claim 3
nbs-task done 3
nbs-task release 3
nbs-task show 3
nbs-claim src/lexer.rs

nbs-workers spawn lexer . "Make the lexer accept tabs"
nbs-workers list
nbs-workers results lexer-07c2
nbs-workers dismiss lexer-07c2
nbs-workers status lexer-07c2
nbs-workers search lexer-07c2 'panicked|FAILED'
nbs-workers continue lexer-07c2
nbs-workers session lexer-07c2
nbs-workers finish "Tabs are accepted, and the tests pass"
nbs-spawn-worker review . roles/review.md "Review the last commit"
nbs-digest-spawn .nbs/chat/live.chat --wait
nbs-oracle-reaper check .

nbs-hub init . "Halve the build time"
nbs-hub spawn profile "Find the slowest crates"
nbs-hub status
nbs-hub result profile-07c2
nbs-hub check profile-07c2
nbs-hub dismiss profile-07c2
nbs-hub list
nbs-hub audit audit.md
nbs-hub gate Measure tests.log audit.md
nbs-hub phase
nbs-hub phase-name Measure
nbs-hub doc register plan docs/plan.md
nbs-hub doc list
nbs-hub doc read plan
nbs-hub decision "Split the parser into its own crate"
nbs-hub log 10

nbs-ts create --name=build bash
nbs-ts send build 'make test'
nbs-ts wait-complete build --timeout=600
nbs-ts read-new build --strip
nbs-ts keys build C-c
nbs-ts read build --last=40
nbs-ts screen build
nbs-ts resize build 120x40
nbs-ts attach build
nbs-ts wait-pattern build 'tests passed' --timeout=600
nbs-ts status build
nbs-ts exit-code build
nbs-ts list
nbs-ts find build
nbs-ts kill build
nbs-ts gc --hours=24
nbs-local-run 'git fetch'
nbs-local-session --name=build
nbs-ts-grep panicked live --all
nbs-ts-query live generalist --from=1 --to=50
nbs-ts-render --width=132 < output.log

nbs-team-check live .
nbs-team-status live .
nbs-team-kill live .
nbs-kick-agent scribe . .nbs/chat/live.chat
nbs-sidecar-restart scribe
sb -a lumen
sb -b codex "refactor the auth module"
sb --continue "now the tests"
echo "explain this" | sb
nbs-awaken -b gemini
nbs-claude --root=.
nbs-sidecar --handle=reviewer --root=. --session=5e0c91ab
nbs-mail
nbs-mcp

nbs-remote-run buildbox --cwd=/src/app 'make test'
nbs-remote-read buildbox /src/app/test.log --tail=30
nbs-remote-edit pull buildbox /src/app/Makefile
nbs-remote-edit diff buildbox /src/app/Makefile
nbs-remote-edit push buildbox /src/app/Makefile
nbs-remote-git buildbox /src/app clone app
nbs-remote-git buildbox /src/app push main
nbs-remote-git buildbox /src/app pull main
nbs-remote-git buildbox /src/app status
nbs-remote-session buildbox --name=build --cwd=/src/app
nbs-remote-build build 'make all' --timeout=900
nbs-remote-diff build --stat
nbs-remote-status build --cwd=/src/app
NBS_CHAT_HOST=buildbox nbs-chat-remote count /src/app/.nbs/chat/live.chat
nbs-claude-remote --host=buildbox --root=/src/app --handle=builder

honest-parse order.honest
honest-fmt --wire order.honest
honest-get order.honest order total
honest-build --type=Order --rulebook=shop.honest total=12
honest-extract reply.md

nbs-memory remember --salience high --topic-key project:parser "The grammar is generated"
nbs-memory recall -a wren how is the grammar built
nbs-memory forget 12
nbs-memory export memories.jsonl
nbs-memory import memories.jsonl
nbs-memory install --all
nbs-memory backfill
nbs-document list
nbs-document show plans/auth
nbs-document save plans/auth plan.md
nbs-document save values values.md --identity
nbs-document remove plans/auth
nbs-reminder add 90m 'See whether CI is green.' -a lumen
nbs-reminder list
nbs-reminder cancel 12
nbs-init -a wren
nbs-studio create auth -a lumen -b codex -p 'The login flow' -t builder
nbs-studio list
nbs-studio status
nbs-studio remove auth
nbs-studio clean auth
nbs-studio path auth
nbs-studio cd auth
nbs-studio cli --name sb-auth
nbs-hooks install --all
nbs-hooks status
nbs-hooks uninstall -b codex
nbs-permissions auto --dry-run
nbs-permissions show
nbs-permissions reset
nbs-session list
nbs-session list --flat -a lumen
nbs-session show b85490f5
nbs-session resume b85490f5
nbs-session end b85490f5
nbs-agent list
nbs-agent status lumen
nbs-agent trigger lumen
nbs-agent send lumen 'The build is green'
nbs-agent send lumen,wren --thread pr:32 --priority high - < review.md
nbs-agent inbox lumen --status unread
nbs-agent mark 7 completed -a lumen
nbs-agent thread pr:32
nbs-agent close pr:32
nbs-agent adopt lumen
nbs-repl -b codex --thread-key pr:123
nbs-repl --attach-latest
nbs-repl --non-interactive --message 'Run the heartbeat pass'
nbs-mission
nbs-mission --watch
nbs-mission --attach lumen

nbs-serve
nbs-serve --listen 127.0.0.1:8080 --origin https://nbs.example.com
nbs-serve link
nbs-serve routes
nbs-auth login
nbs-auth login --no-browser
nbs-auth status
nbs-auth logout
nbs-auth link
nbs-auth token prometheus --workspace acme
nbs-auth tokens
nbs-auth revoke 3f9a1c07be52
nbs-workspace list --type team
nbs-workspace create 'Acme Labs' --slug acme --use
nbs-workspace use acme
nbs-workspace current
nbs-workspace invite acme name@example.com --role viewer
nbs-workspace members acme
nbs-workspace role acme name@example.com admin
nbs-workspace remove acme name@example.com
nbs-workspace leave acme
nbs-workspace archive acme
nbs-workspace unarchive acme

nbs-setup
nbs-doctor
nbs-doctor --fix
nbs-upgrade
nbs-ts-helper
nbs-ts-sysctl install
nbs-ts-sysctl status
nbs-ts-sysctl doctor
nbs-ts-sysctl remove
nbs-ts-sysctl start
nbs-ts-sysctl stop
nbs-ts-sysctl restart
nbs-completions fish > ~/.config/fish/conf.d/nbs.fish
nbs-man ~/.local/share/man/man1
nbs-schema > team.schema.json
