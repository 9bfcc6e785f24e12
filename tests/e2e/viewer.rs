//! `nbs-md-viewer`, into a pipe and in a terminal.

use nbs_runtime::holder::Size;

use crate::support::{NBS, Process, Signal, Terminal, TestTeam};

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const LEFT: &str = "\x1b[D";
const HOME: &str = "\x1b[H";
const END: &str = "\x1b[F";
const PAGE_UP: &str = "\x1b[5~";
const PAGE_DOWN: &str = "\x1b[6~";

fn plain(text: impl AsRef<[u8]>, width: usize) -> String {
    let team = TestTeam::new();
    team.write("doc.md", text);
    team.ok(&["nbs-md-viewer", &format!("--width={width}"), "doc.md"])
}

/// Runs a script in which `$0` is `nbs`, and `doc.md` has this text.
fn shell(text: &str, script: &str) -> (Terminal, TestTeam) {
    let mut team = TestTeam::new();
    team.environment.remove(std::ffi::OsStr::new("NO_COLOR"));
    team.write("doc.md", text);
    (Terminal::open(&team, "sh", &["-c", script, NBS]), team)
}

fn view(text: &str) -> (Terminal, TestTeam) {
    let (mut terminal, team) = shell(text, r#"exec "$0" md-viewer doc.md"#);
    terminal.wait_for("q quit");
    (terminal, team)
}

fn items(count: usize) -> String {
    (1..=count).map(|number| format!("- item {number}.\n")).collect()
}

#[test]
fn an_error_spells_out_the_control_characters_of_a_name() {
    let said = TestTeam::new().exits(&["nbs-md-viewer", "no\x1b[2J.md"], 1);
    assert!(said.contains(r"cannot read no\x1b[2J.md"), "{said:?}");
}

#[test]
fn a_pipe_gets_plain_text() {
    let text = "# Title\nOne *two*\nthree `four` [five](u) ~~six~~.\n\n\
        1. a\n   - b c d e f g h i j k l\n1. [x] m\n\n> n\n>\n> > o\n\n\
        ```c\n\tint a_name_wider_than_the_page;\n```\n\
        | p | 日本 |\n|--:|:-:|\n| 100 | q |\n\n<!-- hidden -->\nשלום\n";
    let expected = "\
Title
━━━━━━━━━━━━━━━━━━━━

One two three four
five (u) ~~six~~.

1. a
   ◦ b c d e f g h i
     j k l
2. [✓] m

│ n
│
│ │ o

        int a_name_wider_than_the_page;

┌─────┬──────┐
│   p │ 日本 │
├─────┼──────┤
│ 100 │  q   │
└─────┴──────┘

שלום
";
    assert_eq!(plain(text, 20), expected);
    assert_eq!(plain(format!("\u{feff}{}", text.replace('\n', "\r\n")), 20), expected);
    assert_eq!(plain(text.replace('\n', "\r"), 20), expected);
    assert_eq!(plain("", 20), "");
}

#[test]
fn control_sequences_never_act() {
    let text = "a\x1b[2Jb &#27;c [d](<\x1b>)\n\n```\n\x1b]0;e\x07\u{9b}\n```";
    let shown = r"a\x1b[2Jb \x1bc d (\x1b)";
    assert_eq!(plain(text, 80), format!("{shown}\n\n    \\x1b]0;e\\x07\\x9b\n"));
    assert_eq!(plain(b"a\xffb", 80), "a\u{fffd}b\n");
    view(text).0.wait_for(shown);
}

#[test]
fn bad_input_is_explained() {
    let team = TestTeam::new();
    assert!(team.exits(&["md-viewer", "gone.md"], 1).contains("cannot read gone.md"));
    team.exits(&["md-viewer", "--width=0"], 4);
    std::fs::File::create(team.project.join("vast.md")).unwrap().set_len(1 << 30).unwrap();
    assert!(team.exits(&["md-viewer", "vast.md"], 1).contains("larger than 256 MiB"));
    let mut terminal = Terminal::open(&team, NBS, &["md-viewer"]);
    terminal.wait_for("help: name a file");
    assert_eq!(terminal.wait_for_exit().code(), Some(4));
}

#[test]
fn a_long_document_reads_as_its_sections_do() {
    let section = "## Part\n\nSee [this].\n\n1. a\n\n1. b\n\n```\nc\n\n# d\n```\n\n    e\n\n";
    let document = |count| format!("{}[this]: there\n", section.repeat(count));
    assert!(plain(document(3000), 20) == vec![plain(document(1), 20); 3000].join("\n"));
}

#[test]
fn huge_and_deep_blocks_lose_nothing() {
    let count = 40_000;
    let table = |columns| format!("{}|\n{}|\n", "|h".repeat(columns), "|-".repeat(columns));
    for (text, mark) in [
        ("x ".repeat(count), "x"),
        ("語".repeat(count), "語"),
        ("- x\n".repeat(count), "• x\n"),
        (format!("```\n{}```", "# x\n".repeat(count)), "    # x\n"),
        (table(1) + &"|x|\n".repeat(count), "│ x │\n"),
        (table(200) + &("|x".repeat(200) + "|\n").repeat(200), "h: x\n"),
        (">".repeat(count) + &" x".repeat(count), "x"),
        ("- ".repeat(count) + &" x".repeat(count), "x"),
    ] {
        let printed = plain(&text, 40);
        assert_eq!(printed.matches(mark).count(), count, "{mark}");
        assert!(printed.lines().all(|line| line.chars().count() <= 40), "{mark}");
    }
}

#[test]
fn keys_scroll_while_standard_input_is_a_pipe() {
    let (mut terminal, _team) = shell(&items(9000), r#"cat doc.md | "$0" md-viewer"#);
    terminal.wait_for("item 23.");
    for (key, row) in [
        (DOWN, "item 24."),
        (PAGE_DOWN, "item 47."),
        (UP, "item 24."),
        (PAGE_UP, "item 1."),
        (END, "item 9000."),
        (UP, "item 8977."),
        (HOME, "item 1."),
        ("h", "Pan wide tables"),
    ] {
        terminal.press(key);
        terminal.wait_for(row);
    }
    // The first closes the help.
    terminal.press("qG");
    assert!(!terminal.wait_for("100%").contains("Pan wide tables"));
    terminal.press("q");
    assert!(terminal.wait_for_exit().success());
}

#[test]
fn only_wide_blocks_pan() {
    let (mut terminal, _team) =
        view(&format!("Prose.\n\n|first|{0}|{0}|last|\n|-|-|-|-|", "語".repeat(25)));
    assert!(!terminal.wait_for("›").contains("last"));
    terminal.press(&RIGHT.repeat(30));
    let screen = terminal.wait_for("│ last │");
    assert!(screen.contains("Prose.") && !screen.contains("first"), "{screen}");
    terminal.press(&LEFT.repeat(7));
    terminal.wait_for("│ first │");
}

#[test]
fn search_finds_what_is_shown() {
    let (wrapped, wide) = ("x".repeat(70), "y".repeat(200));
    let text =
        format!("{0}\n{wrapped} Odd **pair** A\n\n{0}\n```\n{wide} odd pair B\n```", items(6000));
    let (mut terminal, _team) = view(&text);
    for (keys, shown) in [
        ("/odd pair\r", "pair A"),
        ("n", "odd pair B"),
        ("n", "Search wrapped"),
        ("N", "odd pair B"),
        ("/ODD\r", "Not found: ODD"),
    ] {
        terminal.press(keys);
        terminal.wait_for(shown);
    }
}

#[test]
fn a_resize_reflows_and_keeps_the_place() {
    let text: String = (0..99).map(|n| format!("P{n}. {}\n\n", "日本語 word ".repeat(9))).collect();
    let (mut terminal, _team) = view(&text);
    terminal.press(&DOWN.repeat(150));
    terminal.wait_for("P57.");
    terminal.resize(Size { columns: 160, rows: 50 });
    let screen = terminal.wait_for("P74.");
    assert!(screen.starts_with(&format!("  P50. {}", ["日本語 word"; 9].join(" "))), "{screen}");
}

#[test]
fn a_tiny_window_works() {
    for (columns, rows) in [(1, 1), (2, 2), (9, 3)] {
        let script = format!(r#"stty cols {columns} rows {rows}; exec "$0" md-viewer doc.md"#);
        let (mut terminal, _team) = shell("a\n\n> - 語\n\n|b|\n|-|\n\n```\nc\n```\nZ", &script);
        terminal.wait_for("a");
        terminal.press(END);
        terminal.wait_for("Z");
        terminal.press("/a\r");
        terminal.wait_for("a\n");
        terminal.press("hqq");
        assert!(terminal.wait_for_exit().success());
    }
}

#[test]
fn right_to_left_text_is_drawn_in_its_order() {
    let (mut terminal, _team) = view("one אבג two\n\nאב (גד) 12");
    let screen = terminal.wait_for("one גבא two");
    assert!(screen.contains(&format!("{:>78}", "12 (דג) בא")), "{screen}");
}

#[test]
fn code_gets_its_colours_unless_they_are_declined() {
    let text = "# Title\n```python\nreturn\n```";
    view(text).0.wait_for_painted("38;5;134mreturn");
    let (mut terminal, _team) = shell(text, r#"NO_COLOR=1 exec "$0" md-viewer doc.md"#);
    let screen = terminal.wait_for_painted("quit");
    assert!(screen.contains(";1mTitle") && !screen.contains("38;"), "{screen:?}");
}

#[test]
fn the_terminal_is_restored_on_any_exit() {
    let script = r#"echo before; sh -c 'echo $$ > pid; exec "$0" md-viewer doc.md' "$0"
        echo "after $?"; read _"#;
    for key in [Some("q"), Some("\x03"), None] {
        let (mut terminal, team) = shell("Text", script);
        assert!(!terminal.wait_for("q quit").contains("before") && terminal.is_raw());
        let pid = std::fs::read_to_string(team.project.join("pid")).unwrap();
        match key {
            Some(key) => terminal.press(key),
            None => Process::open(pid.trim().parse().unwrap()).signal(Signal::TERM),
        }
        terminal.wait_for("before\nafter 0");
        assert!(!terminal.is_raw());
    }
}

#[test]
fn it_leaves_when_its_window_closes() {
    let (mut terminal, _team) = view("Text");
    terminal.close();
    assert_eq!(terminal.wait_for_exit().code(), Some(0));
}
