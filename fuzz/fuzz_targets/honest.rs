//! What parses, is extracted or is built reads back the same from both output modes.

#![no_main]

use nbs_store::honest::{Document, Mode, extract};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // Words after NULs are a type's name and assignments, which serve as paths too.
    let mut parts = input.split(|&byte| byte == 0);
    let source = parts.next().unwrap();
    let words: Vec<&str> = parts.flat_map(str::from_utf8).collect();

    if let Ok(document) = extract(input) {
        reads_back(&document);
    }
    let Ok(mut document) = Document::parse(source) else { return };
    if let [type_name, assignments @ ..] = &words[..] {
        let _ = document.bind("result", type_name, assignments.iter().copied());
    }
    for (_, variable) in document.variables() {
        words.iter().filter_map(|path| variable.get(path)).for_each(|node| drop(node.to_string()));
    }
    reads_back(&document);
});

fn reads_back(document: &Document) {
    for mode in [Mode::Document, Mode::Wire] {
        let text = document.render(mode).unwrap();
        let again = Document::parse(text.as_bytes()).unwrap();
        assert_eq!(again.render(mode).unwrap(), text);
        let [before, after] = [document, &again].map(|d| d.variables().map(|(_, node)| node.value));
        assert!(before.eq(after));
    }
}
