//! Our commands that only read or post, which `ask` lets an assistant run without asking.
//!
//! The CLIs' own allow rules give up on some texts, such as a line that starts with `#`, and an
//! agent must not be left at a dialog for what it says in the chat.

use super::Tool;

/// The name that the CLIs know `nbs mcp` by. All its tools are harmless.
pub const MCP_SERVER: &str = "nbs";

pub const HARMLESS_COMMANDS: &[&str] = &[
    "nbs-mail",
    "nbs-chat send",
    "nbs-chat read",
    "nbs-chat search",
    "nbs-chat poll",
    "nbs-chat export",
    "nbs-chat count",
    "nbs-chat participants",
    "nbs-chat warn",
    "nbs-chat error",
    "nbs-bus publish",
    "nbs-bus check",
    "nbs-bus read",
    "nbs-bus ack",
    "nbs-bus status",
    "nbs-scribe-log",
    "nbs-scribe-query",
    "nbs-ts-grep",
    "nbs-ts-query",
    "nbs-ts-render",
    "nbs-ts read",
    "nbs-ts read-new",
    "nbs-ts screen",
    "nbs-ts status",
    "nbs-ts exit-code",
    "nbs-ts list",
    "nbs-ts find",
    "nbs-ts wait-complete",
    "nbs-ts wait-pattern",
    "honest-parse",
    "honest-fmt",
    "honest-get",
    "honest-build",
    "honest-extract",
    "nbs-task list",
    "nbs-task show",
    "nbs-claim --list",
    "nbs-workers list",
    "nbs-workers status",
    "nbs-workers results",
    "nbs-workers search",
    "nbs-workers session",
    "nbs-workers finish",
    "nbs-memory remember",
    "nbs-memory recall",
    "nbs-hub status",
    "nbs-hub check",
    "nbs-hub list",
    "nbs-hub log",
    "nbs-hub decision",
    "nbs-hub doc list",
    "nbs-team status",
    "nbs-team events",
    "nbs-team logs",
    "nbs-team explain",
    "nbs-team report",
    "nbs-session list",
    "nbs-session show",
    "nbs-agent list",
    "nbs-agent status",
    "nbs-agent inbox",
    "nbs-agent thread",
    "nbs-agent send",
    "nbs-mission",
    "nbs-document list",
    "nbs-document show",
    "nbs-reminder list",
];

impl Tool {
    pub fn of_script(script: &str) -> Self {
        match script.trim_start() {
            script if is_harmless(script) => Self::Harmless,
            script if script.starts_with("nbs-chat ") || script.starts_with("nbs chat ") => {
                Self::Talk
            }
            _ => Self::Work,
        }
    }
}

/// Whether a shell would run one harmless command for this, and expand nothing but our variables.
fn is_harmless(script: &str) -> bool {
    let mut arguments = HARMLESS_COMMANDS.iter().filter_map(|name| script.strip_prefix(name));
    arguments.any(|rest| rest.is_empty() || (rest.starts_with(' ') && is_literal(rest)))
}

fn is_literal(mut rest: &str) -> bool {
    while let Some(first) = rest.chars().next() {
        if let Some(document) = rest.strip_prefix("<<'EOF'\n") {
            return document
                .split('\n')
                .skip_while(|line| *line != "EOF")
                .skip(1)
                .all(str::is_empty);
        }
        let after = &rest[first.len_utf8()..];
        rest = match (first, after.split_once(first)) {
            ('\'', Some((_, after))) => after,
            ('"', Some(("$NBS_CHAT" | "$NBS_HANDLE", after))) => after,
            ('"', Some((text, after))) if !text.contains(['$', '`', '\\']) => after,
            _ if first.is_alphanumeric() || " -_=.,:/@+".contains(first) => after,
            _ => return false,
        };
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_quoted_text_is_harmless() {
        for script in [
            "nbs-team status",
            "nbs-chat read \"$NBS_CHAT\" --unread=\"$NBS_HANDLE\"",
            "nbs-chat send '/a b/c.chat' bob 'x; `y` $(z)\n# w'",
            "nbs-chat send c.chat bob \"it's <ok>\"",
            "nbs-chat send c.chat bob - <<'EOF'\n{\"a\":1} $(x)\n EOF\nEOF\n",
        ] {
            assert!(is_harmless(script), "{script}");
        }
    }

    #[test]
    fn anything_more_is_not() {
        for tail in [
            "x; y",
            "x && y",
            "x | y",
            "x > y",
            "x\ny",
            "$(y)",
            "`y`",
            "\"$(y)\"",
            "\"`y`\"",
            "$HOME",
            "*",
            "\"a\\\" '\"; y #'",
            "\\'; y #'",
            "'open",
            "- <<EOF\n$(y)\nEOF",
            "- <<'EOF'\nx\nEOF\ny",
            "- <<'EOF'\nx\nEOF\ny\nEOF",
            "- <<'EOF'; y\nx\nEOF",
        ] {
            assert!(!is_harmless(&format!("nbs-chat send c.chat bob {tail}")), "{tail}");
        }
        assert!(!is_harmless("nbs-chat sendmail") && !is_harmless("nbs-team down"));
    }
}
