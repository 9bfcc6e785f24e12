//! The Honest language: what is refused, what is written, and that it reads back.

use nbs_store::honest::{Document, ExtractError, MAX_DEPTH, Mode, Value, extract};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LAID_OUT: &str = "\
{ one }
(* two
lines *)
type
  K = (A, B);

  L = sequence of Integer;

  R = record
    xs : L;
    case k : K of
      A : (p : Real; q : Char);
      B : ();
  end;

var r : R = (
  xs : (
    1;
    2);
  k : B;
);
var none : L = ();
";

#[track_caller]
fn parse(source: &str) -> Document<'_> {
    Document::parse(source.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

fn wire(source: &str) -> String {
    parse(source).render(Mode::Wire).unwrap()
}

#[track_caller]
fn assert_refused(source: impl AsRef<[u8]>, cause: &str) {
    let error = Document::parse(source.as_ref()).unwrap_err().to_string();
    assert!(error.contains(cause), "wanted {cause:?} in {error:?}");
}

fn build(types: &str, ty: &str, assignments: &[&str]) -> Result<String, String> {
    let mut document = parse(types);
    document.bind("v", ty, assignments.iter().copied()).map_err(|error| error.to_string())?;
    Ok(document.render(Mode::Wire).unwrap())
}

#[test]
fn both_modes_have_their_layout_whatever_the_line_ends() {
    let source = "type K=(A,B);{ one }L=sequence of Integer;R=record xs:L case k:K of \
                  A:(p:Real;q:Char;);B:();end;\nvar r:R=(xs:(01;2;);(* two\nlines *)k:B);\
                  var none:L=();";
    for source in [source, &source.replace('\n', "\r\n"), LAID_OUT] {
        assert_eq!(parse(source).render(Mode::Document).unwrap(), LAID_OUT);
        assert_eq!(
            wire(source),
            "type K = (A, B); L = sequence of Integer; R = record xs : L; case k : K of \
             A : (p : Real; q : Char); B : (); end; var r : R = ( xs : ( 1; 2); k : B; ); \
             var none : L = ();"
        );
    }
    let rulebook = parse("type E = record end;").render(Mode::Document).unwrap();
    assert_eq!(rulebook, "type\n  E = record\n  end;\n");
}

#[test]
fn literals_are_written_in_the_grammar() {
    for (ty, literal, written) in [
        ("Real", "2.3", "2.2999999999999998"),
        ("Real", "5.00", "5.0"),
        ("Real", "-0.0", "-0.0"),
        ("Real", "1.0E20", "1.0e+20"),
        ("Real", "1.0e-5", "1.0000000000000001e-05"),
        ("LongInt", "-9223372036854775808", "-9223372036854775808"),
        ("Char", r"'\u001b'", r"'\u001B'"),
        ("String", "'''\t\\\\\\u0000\\U0001F680{}'", r"'''\t\\\u0000🚀{}'"),
        ("record end", "( )", "()"),
    ] {
        let document = |value| format!("type T = {ty}; var v : T = {value};");
        assert_eq!(wire(&document(literal)), document(written));
    }
}

#[test]
fn bad_values_are_refused() {
    let record = "record a : Byte; b : Byte end";
    for (ty, literals, cause) in [
        ("Real", &["1e2", "1.", "1.0e", "-", "1.2.3"][..], "not a number"),
        ("Real", &[".1", "+1.0"], "unexpected character"),
        ("Real", &["1", "NaN", "1.0e999"], "a finite number"),
        ("Byte", &["256", "-1", "1.0", "'1'"], "from 0 to 255"),
        ("Word", &["65536"], "from 0 to 65535"),
        ("Integer", &["2147483648"], "to 2147483647"),
        ("LongInt", &["9223372036854775808"], "to 9223372036854775807"),
        ("Boolean", &["true", "1"], "True or False"),
        ("Char", &["''", "'ab'"], "one character"),
        ("String", &["'a\nb'", "'a"], "no closing quote"),
        ("String", &["'\x1b'"], r"write it as \u001B"),
        ("String", &[r"'\q'", r"'\'"], "unknown escape"),
        ("String", &[r"'\u12'", r"'\u+123'", r"'\u123é'"], "hex digits"),
        ("String", &[r"'\uD800'", r"'\U00110000'"], "surrogate"),
        ("String", &["\"a\""], "single quotes"),
        ("(A, B)", &["C", "a", "'A'"], "one of `A`, `B`"),
        ("sequence of Byte", &["(;)", "(1;;)", "(a : 1)"], "expected `Byte`"),
        ("sequence of Byte", &["(1, 2)"], "expected `;`"),
        (record, &["(b : 1; a : 2)", "()"], "the field `a`"),
        (record, &["(a : 1)"], "the field `b`"),
        (record, &["(a : 1; b : 2; c : 3)"], "last field"),
    ] {
        for literal in literals {
            assert_refused(format!("type T = {ty}; var v : T = {literal};"), cause);
        }
    }
}

#[test]
fn bad_declarations_are_refused() {
    for (source, cause) in [
        ("", "error:1:1: expected `type`"),
        ("\u{feff}type T = Byte;", "byte order mark"),
        ("type\r\n { é } T = U; U = Byte;", "error:2:12: unknown type `U`"),
        ("type T = sequence of T;", "unknown type"),
        ("type T = Byte; type U = Byte;", "found `type`"),
        ("type Boolean = Byte;", "found `Boolean`"),
        ("type T = Byte; T = Word;", "duplicate type"),
        ("type T = (A, A);", "duplicate member"),
        ("type T = ();", "name of a member"),
        ("type T = record a : Byte; a : Byte end;", "duplicate field"),
        ("type T = record a : sequence of Byte end;", "in place"),
        ("type T = record a : Byte; case a : Boolean of True : (); end;", "duplicate field"),
        ("type T = record case a : Boolean of True : (a : Byte); end;", "duplicate field"),
        ("type T = record case a : Boolean of True : (); True : (); end;", "duplicate arm"),
        ("type T = record case a : Boolean of end;", "expected an arm"),
        ("type T = record case a : Boolean of Yes : (); end;", "expected an arm"),
        ("type T = record case a : Byte of A : (); end;", "enumeration or Boolean"),
        ("type T = Byte; var v : T = 1; var v : T = 2;", "duplicate variable"),
        ("type T = Byte; var v : T = 1; w : T = 2;", "expected `var`"),
        ("type T = Byte; (*)", "no closing `*)`"),
    ] {
        assert_refused(source, cause);
    }
    assert_refused(b"type T = Byte; { \xe9 }", "error:1:18: this is not UTF-8");
}

#[test]
fn shadowing_and_missing_arms_only_warn() {
    let document = parse(
        "type Old = Byte; Byte = String; K = (A, B, C); Tag = K;\n\
         R = record old : Old; new : Byte; case k : Tag of A : (a : Byte); end;\n\
         var r : R = (old : 1; new : 'x'; k : B);",
    );
    assert_eq!(
        Vec::from_iter(document.warnings().iter().map(ToString::to_string)),
        [
            "warning:1:18: `Byte` shadows the built-in type",
            "warning:2:40: `k` has no arm for `B` and 1 more"
        ]
    );
}

#[test]
fn reading_and_building_stop_at_the_same_depth() {
    for depth in [MAX_DEPTH, MAX_DEPTH + 1, 10_000] {
        let declare = |level| format!(" T{} = sequence of T{level};", level + 1);
        let types = format!("type T1 = Byte;{}", String::from_iter((1..depth).map(declare)));
        let [open, close] = ["( ", ")"].map(|bracket| bracket.repeat(depth - 1));
        let source = format!("{types} var v : T{depth} = {open}7{close};");
        let assignment = format!("{}=7", vec!["0"; depth - 1].join("."));
        let built = build(&types, &format!("T{depth}"), &[&assignment]);
        if depth == MAX_DEPTH {
            assert_eq!(built.unwrap(), wire(&source));
        } else {
            assert_refused(source, "only 64 deep");
            assert!(built.unwrap_err().contains("only 64 deep"));
        }
    }
}

#[test]
fn bad_assignments_are_refused() {
    for (assignments, cause) in [
        (&["xs.0=1"][..], "`k`: missing"),
        (&["k=B"], "`xs`: missing\nhelp: assign `()`"),
        (&["k=A", "xs=()", "p=1"], "`q`: missing"),
        (&["k=A", "xs=()", "p=inf"], "`p`: expected `Real`"),
        (&["k=B", "xs=()", "p=1"], "`p`: this `R` has no such field"),
        (&["kk=B"], "`kk`: this `R` has no such field"),
        (&["k=B", "xs=()", "xs.0=1"], "`xs.0`: this `L` has no such field"),
        (&["k=B", "xs.0=1", "xs.2=1"], "`xs.1`: missing"),
        (&["k=B", "xs.0=2147483648"], "`xs.0`: expected `Integer`"),
        (&["k=B", "k=B"], "`k`: assigned twice"),
        (&["k"], "not an assignment"),
        (&["xs..0=1"], "not an assignment"),
    ] {
        let error = build(LAID_OUT, "R", assignments).unwrap_err();
        assert!(error.contains(cause), "{assignments:?}: {error}");
    }
}

#[test]
fn the_first_valid_document_is_extracted() {
    let document = "type T = Byte; var v : T = 1;";
    for prose in [
        "@",
        "\u{feff}@\r\n",
        "So:\r\n```pascal\r\n  @\r\n```\r\nDone.",
        "type this:\n\t@ { one }\n\n**That** is all.",
        "```\ntype T = U;\n```\n```\n@\n```\n```\ntype U = Word;\n```",
        "```json\n{}\n```\ntype {\n@",
        "```\n@",
    ] {
        let prose = prose.replace('@', document);
        assert_eq!(extract(prose.as_bytes()).unwrap().render(Mode::Wire).unwrap(), document);
    }
    for prose in ["See @", "```\ntype x\n@\n```", "```\n@\nmore\n```", "@ 2);", "@\nvar w : T ="] {
        let prose = prose.replace('@', document);
        assert!(matches!(extract(prose.as_bytes()), Err(ExtractError::NotFound(_))), "{prose}");
    }
}

#[test]
fn extraction_gives_up_before_it_turns_quadratic() {
    let prose = "type {\n".repeat(100_000);
    assert!(matches!(extract(prose.as_bytes()), Err(ExtractError::Tangled)));
}

/// A value of some random type, as the assignments that build it.
#[derive(Clone, Debug)]
enum Model {
    Scalar(&'static str, String),
    Sequence(Box<Model>, usize),
    Record(Vec<Model>),
    Variant(Box<Model>, bool),
}

fn model() -> impl Strategy<Value = Model> {
    let scalar = prop_oneof![
        any::<bool>().prop_map(|value| Model::Scalar("Boolean", value.to_string())),
        any::<i64>().prop_map(|value| Model::Scalar("LongInt", value.to_string())),
        any::<f64>().prop_map(|value| Model::Scalar("Real", format!("{value:e}"))),
        any::<char>().prop_map(|value| Model::Scalar("Char", value.into())),
        any::<Vec<char>>().prop_map(|value| Model::Scalar("String", String::from_iter(value))),
        Just(Model::Scalar("Colour", "Green".into())),
    ];
    scalar.prop_recursive(5, 40, 4, |inner| {
        prop_oneof![
            (inner.clone(), 0..4usize).prop_map(|(of, length)| Model::Sequence(of.into(), length)),
            prop::collection::vec(inner.clone(), 0..4).prop_map(Model::Record),
            (inner, any::<bool>()).prop_map(|(of, tag)| Model::Variant(of.into(), tag)),
        ]
    })
}

impl Model {
    /// Declares its type last, and returns its leaves: each a path, a primitive's name and a text.
    fn declare(&self, types: &mut Vec<String>) -> Vec<(Vec<String>, &str, String)> {
        let mut leaves = Vec::new();
        let mut inner = |model, steps: &[String]| {
            for (path, ty, text) in Self::declare(model, types) {
                let under =
                    |step: &String| ([vec![step.clone()], path.clone()].concat(), ty, text.clone());
                leaves.extend(steps.iter().map(under));
            }
            format!("T{}", types.len())
        };
        let definition = match self {
            Self::Scalar(ty, text) => {
                leaves.push((vec![], ty, text.clone()));
                ty.to_string()
            }
            Self::Sequence(of, length) => {
                let indices = Vec::from_iter((0..*length).map(|index| index.to_string()));
                format!("sequence of {}", inner(of, &indices))
            }
            Self::Record(fields) => {
                let field = |(n, of)| format!("f{n} : {};", inner(of, &[format!("f{n}")]));
                format!("record {} end", String::from_iter(fields.iter().enumerate().map(field)))
            }
            Self::Variant(of, tag) => {
                let ty = inner(of, tag.then(|| "some".into()).as_slice());
                leaves.push((vec!["tag".into()], "Boolean", tag.to_string()));
                format!("record case tag : Boolean of True : (some : {ty}); False : (); end")
            }
        };
        types.push(format!("T{} = {definition};", types.len() + 1));
        if leaves.is_empty() { vec![(vec![], "", "()".into())] } else { leaves }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_built_reads_back_from_both_modes(model in model(), comment in "[^}]*") {
        let mut types = Vec::new();
        let leaves = Vec::from_iter(model.declare(&mut types).into_iter().map(|(path, ty, text)| {
            (if path.is_empty() { ".".into() } else { path.join(".") }, ty, text)
        }));
        let rulebook = format!("type {{{comment}}} Colour = (Red, Green); {}", types.concat());
        let assignments = leaves.iter().rev().map(|(path, _, text)| format!("{path}={text}"));
        let assignments = Vec::from_iter(assignments);
        let mut built = parse(&rulebook);
        built.bind("v", &format!("T{}", types.len()), assignments.iter().map(String::as_str))?;

        for mode in [Mode::Document, Mode::Wire] {
            let written = built.render(mode)?;
            let read = parse(&written);
            prop_assert_eq!(&read.render(mode)?, &written);
            for (path, ty, text) in &leaves {
                let node = read.variable("v").unwrap().get(path).unwrap();
                match *ty {
                    "" => prop_assert_eq!(node.fields().count() + node.elements().count(), 0),
                    "Real" => prop_assert_eq!(node.value, &Value::Real(text.parse()?)),
                    "Char" => prop_assert_eq!(node.value, &Value::Char(text.parse()?)),
                    _ => prop_assert_eq!(&node.to_string(), text),
                }
            }
        }
        let wire = built.render(Mode::Wire)?;
        let prose = format!("Here:\n```\n{wire}\n```\nDone.");
        prop_assert_eq!(extract(prose.as_bytes())?.render(Mode::Wire)?, wire);
    }
}
