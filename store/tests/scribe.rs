//! Whatever is logged reads back, and whatever is in a log survives.

use std::fs;

use nbs_store::scribe::{Decision, Draft, Log};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Pieces of the format, which must stay text.
const FIELD: &str = r"(a|é|---|### D-1 |- \*\*Status:\*\* x|\*\*|,| |\x1b|\u{feff}){0,5}z";
const SCRAPS: &str = r"(?-u)(\n|\r\n|---|### |### D-1|\[SUPERSEDES D-|\]|- \*\*|:\*\*|\xff){0,20}";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn decisions_round_trip_after_any_content(
        before in prop::string::bytes_regex(SCRAPS).unwrap(),
        [summary, participants, rationale] in [FIELD, FIELD, FIELD],
        supersedes in prop::option::of("D-[0-9]{1,10}"),
    ) {
        let dir = tempfile::tempdir()?;
        let path = dir.path().join("live-log.md");
        fs::write(&path, &before)?;
        let supersedes = supersedes.map(|id| id.parse()).transpose()?;
        let draft = Draft { summary, participants, rationale, supersedes, ..Draft::default() };
        let id = Log::at(&path)?.append(&draft)?;

        let after = fs::read(&path)?;
        prop_assert!(after.starts_with(&before));
        let mut decisions = Decision::all_in(&after);
        let new = decisions.pop().unwrap();
        prop_assert_eq!(decisions.len(), Decision::all_in(&before).len());
        prop_assert_eq!((&new.id, &new.supersedes), (&id, &draft.supersedes));
        prop_assert_eq!(&new.summary, draft.summary.trim());
        prop_assert_eq!(new.field("Participants").unwrap(), draft.participants.trim());
        prop_assert_eq!(new.field("Rationale").unwrap(), draft.rationale.trim());
        prop_assert_eq!(new.field("Status").unwrap(), "decided");
    }
}
