use super::{Project, spec};
use crate::spec::{MAX_AGENTS, MAX_GROUP_DEPTH, MAX_SPEC_BYTES, MAX_TEXT_BYTES};

fn repeated(count: usize, short: impl Fn(usize) -> String) -> String {
    (0..count).map(short).collect()
}

#[test]
fn each_limit_is_accepted_and_one_more_is_not() {
    let project = Project::new();
    let check = |limit: usize, message: &str, text: &dyn Fn(usize) -> String| {
        project.accept(&text(limit));
        let report = project.refuse(text(limit + 1));
        assert!(report.contains(message) && report.len() < 1000, "{report}");
    };
    check(MAX_AGENTS, "limit of 4096 agents", &|count| {
        spec(
            &(repeated(count - 1, |i| format!("@a{i}; after = ['a{}'];", i + 1))
                + &format!("@a{}", count - 1)),
        )
    });
    check(MAX_GROUP_DEPTH, "limit of 32", &|depth| {
        spec(
            &(repeated(depth, |i| format!("group = 'g{i}'; %g{i};")).replacen(
                "group",
                "@a; group",
                1,
            )),
        )
    });
    check(MAX_TEXT_BYTES, "limit of 64 KiB", &|bytes| {
        spec(&format!("@a; backend = 'claude'; prompt = '{}'", "x".repeat(bytes)))
    });
    check(MAX_TEXT_BYTES, "limit of 64 KiB", &|bytes| {
        project.write("goal.md", "x".repeat(bytes));
        spec("[team]; goal = 'goal.md'; @a")
    });
    check(MAX_SPEC_BYTES, "limit of 4096 KiB", &|bytes| {
        let text = spec("@a");
        "#".repeat(bytes - text.len() - 1) + "\n" + &text
    });
}

#[test]
fn defaults_cannot_multiply_without_bound() {
    let defaults = format!("[defaults]; command = ['sh', '{}'];", "x".repeat(MAX_TEXT_BYTES));
    let report = Project::new().refuse(spec(&(defaults + &repeated(2000, |i| format!("@a{i};")))));
    assert!(report.contains("limit of 64 MiB"), "{report}");
}

#[test]
fn reports_stay_short() {
    let project = Project::new();
    let ring = repeated(MAX_AGENTS, |i| format!("@a{i}; after = ['a{}'];", (i + 1) % MAX_AGENTS));
    let report = project.refuse(spec(&ring));
    assert!(report.contains("a6 -> ... -> a4095 -> a0") && report.lines().count() < 60, "{report}");

    let report = project.refuse(spec(&repeated(100, |i| format!("@a{i}; typo = 1;"))));
    assert_eq!(report.matches("error: ").count(), 20);
    assert!(report.ends_with("there may be more"));
}
