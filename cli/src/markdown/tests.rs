use std::os::fd::AsFd;

use nbs_runtime::signals::wait_for_any;

use super::*;

fn lines(text: &str, width: u16, flavour: Flavour) -> Vec<String> {
    render(text, width, flavour, &mut Highlighter::new()).iter().map(Line::to_string).collect()
}

#[test]
fn chat_keeps_line_breaks_and_html() {
    let text = "a Vec<T>\nand <!-- this --><br>\n\n<div>\nx\n</div>";
    let expected = ["a Vec<T>", "and <!-- this --><br>", "", "<div>", "x", "</div>"];
    assert_eq!(lines(text, 40, Flavour::Chat), expected);
}

#[test]
fn chat_shows_a_table_that_cannot_fit_as_records() {
    let text = "| name | state |\n|-|-|\n| coder | working |\n| scribe | idle |";
    let expected = ["name: coder", "state: working", "", "name: scribe", "state: idle"];
    assert_eq!(lines(text, 16, Flavour::Chat), expected);
}

#[test]
fn each_promised_language_is_coloured() {
    let names = "c cpp c++ js javascript ts typescript py python pascal delphi rust shell";
    for name in names.split(' ') {
        let text = format!("```{name}\nif (x) return 1;\n```");
        let mut highlighter = Highlighter::new();
        render(&text, 40, Flavour::Chat, &mut highlighter);
        wait_for_any(&[highlighter.as_fd()], None).unwrap();
        let rows = render(&text, 40, Flavour::Chat, &mut highlighter);
        assert!(rows[0].spans[1..].iter().any(|span| span.style.fg.is_some()), "{name}");
    }
}

#[test]
fn any_chat_message_fits_and_holds_no_control_character() {
    let pieces: Vec<_> = "\n,\n,\n\n,\r, , ,\t,> ,- ,1. ,# ,```,`,*,**,~~,|a|b|\n|-|-|\n,|,[,](,),\
        [^a],[^a]: ,![,<b>,<!--,-->,---,- [x] ,word,日本,שלום,e\u{301},\u{202e},\u{2029},\x1b,&#27;"
        .split(',')
        .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let text: String = (0..30).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let width = random.u16(4..40);
        for line in lines(&text, width, Flavour::Chat) {
            assert!(styled::columns(&line) <= usize::from(width), "{text:?} at {width}: {line:?}");
            assert!(!line.contains(char::is_control), "{text:?}: {line:?}");
        }
        lines(&text, width - 4, Flavour::Document);
    }
}
